"""The command group, and the options that its commands share."""

import errno
import io
import sys
from collections.abc import Callable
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


PATH = click.Path(readable=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
kernel_option = click.option("--kernel", metavar="NAME", help="Which of the xclbin's kernels.")
backend_option = click.option(
    "--backend",
    metavar="NAME",
    help="Where to run.  [default: AIEPLUG_BACKEND, the settings, an attached board, or sim]",
)
checks_option = click.option(
    "--checks/--no-checks",
    default=True,
    show_default=True,
    help="On the simulator, warn of a kernel's likely mistakes.",
)
report_option = click.option(
    "--report", type=PATH, metavar="FILE", help="Write a self-contained HTML report."
)
perfetto_option = click.option(
    "--perfetto", type=PATH, metavar="FILE", help="Write a timeline for Perfetto."
)
elfs_option = click.option(
    "--elf", "elfs", type=PATH, multiple=True, help="A core's ELF file, for its names and strings."
)
insts_option = click.option(
    "--insts", type=PATH, help="The instruction stream.  [default: the .seq beside DESIGN]"
)


def launch_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--timeout", type=float, metavar="SECONDS", help="The limit for each run."),
        click.option(
            "--runs", type=click.IntRange(1), default=1, help="Run this many times in a row."
        ),
        click.option(
            "-p",
            "--parameter",
            "parameters",
            multiple=True,
            metavar="NAME=VALUE",
            help="Set a parameter.",
        ),
    ):
        command = option(command)
    return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="aieplug")
def main() -> None:
    """Run AMD AI Engine designs on a board or on a bit-exact simulator."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
