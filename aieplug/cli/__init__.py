"""The `aieplug` command. Each command imports its own module, so that `--help` is instant."""

import errno
import io
import sys
from pathlib import Path
from typing import Any

import click

from aieplug import __version__
from aieplug.cli.terminal import error_text
from aieplug.errors import Error

_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (Error, MemoryError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPIPE:
                raise  # click ends quietly
            raise click.ClickException(error_text(error)) from None
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
            ctx.exit(_INTERRUPTED)


_PATH = click.Path(readable=False, path_type=Path)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_kernel = click.option("--kernel", metavar="NAME", help="Which of the xclbin's kernels.")
_backend = click.option(
    "--backend", metavar="NAME", help="Where to run.  [default: AIEPLUG_BACKEND, or sim]"
)
_insts = click.option(
    "--insts", type=_PATH, help="The instruction stream.  [default: the .seq beside DESIGN]"
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="aieplug")
def main() -> None:
    """Run AMD AI Engine designs on a bit-exact simulator."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@_backend
@click.option("--save", type=_PATH, metavar="FOLDER", help="Keep the design and its inputs.")
@_json
def demo(**options: Any) -> None:
    """Assemble a small design, run it and check it against NumPy."""
    from aieplug.cli.demo_command import run_demo

    run_demo(**options)


@main.command()
@click.argument("design", type=_PATH)
@click.argument("buffers", nargs=-1)
@_insts
@_kernel
@click.option(
    "-p", "--parameter", "parameters", multiple=True, metavar="NAME=VALUE", help="Set a parameter."
)
@click.option("--runs", type=click.IntRange(1), default=1, help="Run this many times in a row.")
@click.option("--timeout", type=float, metavar="SECONDS", help="The limit for each run.")
@click.option("--profile", is_flag=True, help="Count cycles, and each core's bundles.")
@_backend
@_json
def run(**options: Any) -> None:
    """Run an xclbin or a PDI, with BUFFERS in argument order.

    \b
    FILE, in=FILE             an input: a .npy file, or raw bytes
    out[:TYPE[:SHAPE]]=FILE   an output; by default as long as the design needs
    inout=FILE                a file to read and then replace
    zeros[:TYPE[:SHAPE]]      an unused or scratch buffer

    \b
    aieplug run add.xclbin --insts add.bin a.npy b.npy out:int16:64x64=sum.npy
    """
    from aieplug.cli.run_command import run_design

    run_design(**options)


@main.command()
@click.argument("design", type=_PATH)
@_insts
@_kernel
@_json
def info(**options: Any) -> None:
    """Show a design's device, kernels, cores, buffers and parameters."""
    from aieplug.cli.info_command import show_info

    show_info(**options)


@main.command()
@click.argument("file", type=_PATH)
@_kernel
@_json
def disasm(**options: Any) -> None:
    """Disassemble an xclbin, a PDI, an ELF file or an object file."""
    from aieplug.cli.disasm_command import show_disassembly

    show_disassembly(**options)
