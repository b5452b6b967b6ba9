"""Output for people and for programs. Text from files never reaches a terminal as control codes."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from aieplug.errors import Unfinished
from aieplug.text import plain as plain
from aieplug.text import plain_lines as plain_lines
from aieplug.text import terminal_table
from aieplug.text import tile_name as tile_name


def error_text(error: BaseException) -> str:
    if isinstance(error, Unfinished):  # these list what each tile waits for
        return plain_lines(error.reason)
    return plain(error) or "out of memory"


def print_json(report: object) -> None:
    import json

    click.echo(json.dumps(report, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows, if there are any."""
    from rich.console import Console

    if rows := list(rows):
        click.echo()
        Console().print(terminal_table(headings, rows))


@contextmanager
def cycle_progress() -> Iterator[Callable[[int], None] | None]:
    """Show a running count of cycles, on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.completed:,.0f} cycles", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("run", total=None)
        yield lambda cycles: progress.update(task, completed=cycles)
