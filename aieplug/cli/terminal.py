"""Output for people and for programs. Text from files never reaches a terminal as control codes."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from aieplug.errors import Unfinished


def plain(text: object) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def plain_lines(text: object) -> str:
    return "\n".join(map(plain, str(text).split("\n")))


def error_text(error: BaseException) -> str:
    if isinstance(error, Unfinished):  # these list what each tile waits for
        return plain_lines(error.reason)
    return plain(error) or "out of memory"


def print_json(report: object) -> None:
    import json

    click.echo(json.dumps(report, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows, if there are any. Columns of numbers are aligned to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, first in zip(headings, rows[0], strict=True):
        justify = "right" if isinstance(first, int) else "left"
        table.add_column(heading, justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(f"{x:,}" if isinstance(x, int) else plain(x)) for x in row))
    click.echo()
    Console().print(table)


def tile_name(tile: Sequence[int]) -> str:
    return f"({tile[0]}, {tile[1]})"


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
