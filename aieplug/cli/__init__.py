"""The `aieplug` command.

A command line passes through these in turn:

    commands.py  declares every command and option, and loads only click, so that help is instant
    group.py     finds the command's work, and turns a failure into one line
    work/        has a module for each command, imported when that command runs

The work shares job.py (what `run` and `compare` are both told), buffers.py, outputs.py and
terminal.py. add_relu.py is the demo's kernel.
"""

from aieplug.cli.commands import main

__all__ = ["main"]
