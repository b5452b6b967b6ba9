"""Text for people. What came from a file is never left with its control codes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.table import Table


class Figure(str):
    """A number that is already formatted."""


def plain(text: object) -> str:
    shown = str(text)
    if shown.isprintable():
        return shown
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in shown)


def plain_lines(text: object) -> str:
    return "\n".join(map(plain, str(text).split("\n")))


def tile_name(tile: Sequence[int]) -> str:
    return f"({tile[0]}, {tile[1]})"


def cell_text(cell: object) -> str:
    return f"{cell:,}" if isinstance(cell, int) else plain(cell)


def number_columns(rows: Sequence[Sequence[object]]) -> list[bool]:
    return [any(isinstance(x, int | Figure) for x in column) for column in zip(*rows, strict=True)]


def terminal_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    """Columns of numbers are aligned to the right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, is_number in zip(headings, number_columns(rows), strict=True):
        table.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell_text(cell)) for cell in row))
    return table
