"""Output for people and for programs. Text from files never reaches a terminal as control codes."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from aieplug.text import plain


def print_json(report: object) -> None:
    """Indented only for a terminal, since Python's fast encoder cannot indent."""
    print(json.dumps(report, indent=2 if sys.stdout.isatty() else None), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows, if there are any."""
    from aieplug.profile.views.table import Table

    if rows := list(rows):
        click.echo(f"\n{Table('', headings, rows)}")


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        click.echo(f"Warning: {plain(warning)}", err=True)


@contextmanager
def cycle_progress() -> Iterator[Callable[[int], None] | None]:
    """Show a running count of cycles, on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    spinner = SpinnerColumn("line")  # in ASCII, which every terminal has
    columns = spinner, "{task.completed:,.0f} cycles", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("run", total=None)
        yield lambda cycles: progress.update(task, completed=cycles)
