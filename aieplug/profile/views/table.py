"""A table and its kinds of cell. Integers and `Figure`s are aligned to the right."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aieplug.text import plain

_UNFOLDED = 10_000  # columns: a row stays one line, for grep


class Figure(str):
    """A number that is already formatted."""


class Share(Figure):
    fraction: float


def share(part: float, whole: float | None) -> Share:
    cell = Share(f"{part / whole:.1%}" if whole else "")
    cell.fraction = part / whole if whole else 0
    return cell


def decimal(number: float | None) -> Figure:
    return Figure("" if number is None else f"{number:,.2f}")


def cell_text(cell: object) -> str:
    return f"{cell:,}" if isinstance(cell, int) else plain(cell)


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""

    @property
    def number_columns(self) -> list[bool]:
        return [
            any(isinstance(row[index], int | Figure) for row in self.rows)
            for index in range(len(self.headings))
        ]

    def first(self, count: int) -> "Table":
        if len(self.rows) <= count:
            return self
        title = f"{self.title} (the first {count} of {len(self.rows):,})"
        return replace(self, title=title, rows=self.rows[:count])

    def __str__(self) -> str:
        """The headings and the rows, ruled in ASCII so that any terminal can show them."""
        from rich import box, cells, console, table, text

        rule_under_headings = box.Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)
        drawn = table.Table(box=rule_under_headings, show_edge=False, pad_edge=False)
        rows = [list(map(cell_text, row)) for row in self.rows]
        columns = zip(self.headings, *rows, strict=True)
        for column, is_number in zip(columns, self.number_columns, strict=True):
            width = max(map(cells.cell_len, column))  # far quicker than rich's own measuring
            drawn.add_column(column[0], justify="right" if is_number else "left", width=width)
        for row in rows:
            drawn.add_row(*map(text.Text, row))
        page = io.StringIO()
        output = console.Console(file=page, width=_UNFOLDED, color_system=None, force_jupyter=False)
        output.print(drawn)
        return "\n".join(map(str.rstrip, page.getvalue().splitlines()))
