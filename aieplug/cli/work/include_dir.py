"""`aieplug include-dir`."""

import click

from aieplug.log import include_dir


def main() -> None:
    click.echo(include_dir())
