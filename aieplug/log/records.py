"""A decoded log. Its text is rendered when first asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Literal, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import Tile
from aieplug.log.template import Template, Words
from aieplug.text import tile_name

T = TypeVar("T")
Kind = Literal["message", "dropped", "damaged"]


class Record(NamedTuple):
    tile: Tile | None  # None where the log does not say
    text: str  # as C would print it, with control characters spelled out
    kind: Kind = "message"


class Origin(NamedTuple):
    """What some records have in common: a call of printf on one tile, or the decoder's remark."""

    tile: Tile | None
    text: Template | str
    kind: Kind = "message"


def dropped_remark(tile: Tile | None, count: int) -> Origin:
    records = "1 record was" if count == 1 else f"{count} records were"
    return Origin(tile, f"the log was full: {records} dropped", "dropped")


@dataclass(frozen=True, eq=False, repr=False)
class Log(Sequence[Record]):
    """Records in the order of their buffers, which for any one tile is the order of writing."""

    _words: Words = field(default_factory=lambda: np.empty(0, np.uint32))
    _heads: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    _origin_of: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    _origins: Sequence[Origin] = ()
    dropped: int = 0  # records that found their buffer full
    damaged: int = 0  # places that could not be read
    newest: Mapping[int, int] = field(default_factory=dict)  # each core ID's last sequence number

    @cached_property
    def texts(self) -> list[str]:
        """Every record's text: the fastest way to read a long log."""
        texts = np.empty(len(self), object)
        order = np.argsort(self._origin_of, kind="stable")
        ends = np.bincount(self._origin_of, minlength=len(self._origins)).cumsum().tolist()
        for (_, text, _), start, end in zip(self._origins, [0, *ends], ends, strict=False):
            own = order[start:end]
            if isinstance(text, str):
                texts[own] = text
            elif start < end:
                texts[own] = text.render(self._words, self._heads[own])
        rendered: list[str] = texts.tolist()
        return rendered

    def __len__(self) -> int:
        return len(self._heads)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        tile, _, kind = self._origins[self._origin_of[index]]
        return Record(tile, self.texts[index], kind)

    def _for_each_record(self, of_origins: Sequence[T]) -> Iterator[T]:
        return map(of_origins.__getitem__, self._origin_of.tolist())

    def __iter__(self) -> Iterator[Record]:
        tiles = self._for_each_record([each.tile for each in self._origins])
        kinds = self._for_each_record([each.kind for each in self._origins])
        # Record's own constructor is Python, and would double the time.
        return map(tuple.__new__, repeat(Record), zip(tiles, self.texts, kinds, strict=True))

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Log | list) else NotImplemented

    def __repr__(self) -> str:
        return f"<Log of {len(self)} records, {self.dropped} dropped, {self.damaged} damaged>"

    def __str__(self) -> str:
        """Lines for a terminal, each behind its tile. Every record begins a new one."""
        breaks = [f"\n{tile_name(each.tile)} " if each.tile else "\n" for each in self._origins]
        pairs = zip(self._for_each_record(breaks), self.texts, strict=True)
        lines = [start + text.removesuffix("\n").replace("\n", start) for start, text in pairs]
        return "".join(lines)[1:]

    def lines(self) -> list[str]:
        return str(self).split("\n") if self else []

    def report(self) -> dict[str, object]:
        """Plain data, ready for JSON."""
        shared = [(*(each.tile or (None, None)), each.kind) for each in self._origins]
        pairs = zip(self._for_each_record(shared), self.texts, strict=True)
        records = [
            {"column": column, "row": row, "text": text, "kind": kind}
            for (column, row, kind), text in pairs
        ]
        return {"records": records, "dropped": self.dropped, "damaged": self.damaged}
