"""Commands for printf on a tile."""

from typing import Any

import click

from aieplug.cli.group import PATH, json_option, kernel_option, main


@main.command()
@click.argument("file", type=PATH)
@click.option("--design", type=PATH, help="The xclbin or PDI that wrote the log.")
@click.option(
    "--elf", "elfs", type=PATH, multiple=True, help="A core's program. One is enough by itself."
)
@kernel_option
@click.option(
    "--first-column",
    type=click.IntRange(0),
    metavar="N",
    help="The physical column where the partition began.  [default: worked out]",
)
@json_option
def log(**options: Any) -> None:
    """Decode a saved printf buffer: a .npy file, or raw bytes.

    The format strings come from --design or --elf.
    """
    from aieplug.cli.log_command import show_log

    show_log(**options)


@main.command("include-dir")
def include_dir() -> None:
    """Print the folder that holds <aieplug/printf.h>."""
    from aieplug.log import include_dir

    click.echo(include_dir())
