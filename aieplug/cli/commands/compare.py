"""The command that checks one backend against another."""

from typing import Any

import click

from aieplug.cli.group import PATH, insts_option, json_option, kernel_option, launch_options, main


@main.command()
@click.argument("design", type=PATH)
@click.argument("buffers", nargs=-1)
@insts_option
@kernel_option
@launch_options
@click.option(
    "--backend",
    "backends",
    multiple=True,
    metavar="NAME",
    help="Give it twice; or once, with --save or --against.  [default: xrt and sim]",
)
@click.option("--save", type=PATH, metavar="FILE", help="Keep the first backend's run.")
@click.option("--against", type=PATH, metavar="FILE", help="Check sim against a saved run.")
@click.option(
    "--ignore",
    type=click.IntRange(0),
    multiple=True,
    metavar="BUFFER",
    help="Leave out a buffer that holds times, such as a trace.",
)
@json_option
def compare(**options: Any) -> None:
    """Run a design on two backends, and report the first difference.

    BUFFERS are as for `aieplug run`, but no file of theirs is written. Without any, the inputs
    are random bytes, the same each time. The exit status is 1 if the runs differ.

    \b
    aieplug compare add.xclbin --insts add.bin a.npy b.npy zeros:int16 --save add.run
    aieplug compare add.xclbin --insts add.bin --against add.run
    """
    from aieplug.cli.compare_command import compare_backends

    compare_backends(**options)
