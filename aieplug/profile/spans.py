"""What a core or a channel was doing, through time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Spells = tuple[Numbers, Numbers]  # first cycles, in order, and lengths


class Span(NamedTuple):
    """A stretch of a timeline, in cycles from the start of the run. It ends before `end`."""

    start: int
    end: int
    state: str


class Spans(Sequence[Span]):
    """Spans kept as arrays, since a long run has millions.

    The state is `names[codes[i]]` from `edges[i]` to `edges[i + 1]`. A code that has no name, such
    as that of idle time, makes no span.
    """

    def __init__(self, edges: Numbers, codes: Numbers, names: Mapping[int, str]) -> None:
        self._edges, self._codes, self._names = edges, codes, names

    @cached_property
    def _kept(self) -> Numbers:
        return np.flatnonzero((np.diff(self._edges) > 0) & np.isin(self._codes, list(self._names)))

    def by_state(self) -> dict[str, Spells]:
        codes, found = self._codes[self._kept], {}
        for code, name in self._names.items():
            if len(own := self._kept[codes == code]):
                found[name] = self._edges[own], self._edges[own + 1] - self._edges[own]
        return found

    def _at(self, places: Numbers) -> Iterator[Span]:
        states = map(self._names.__getitem__, self._codes[places].tolist())
        return map(Span, self._edges[places].tolist(), self._edges[places + 1].tolist(), states)

    def __getitem__(self, index: Any) -> Any:
        spans = list(self._at(np.atleast_1d(self._kept[index])))
        return spans if isinstance(index, slice) else spans[0]

    def __iter__(self) -> Iterator[Span]:
        return self._at(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


def spells_by_state(spans: Sequence[Span]) -> dict[str, Spells]:
    if isinstance(spans, Spans):
        return spans.by_state()
    own: dict[str, list[tuple[int, int]]] = {}
    for start, end, state in spans:
        own.setdefault(state, []).append((start, end - start))
    tables = {state: np.array(sorted(spells), np.int64) for state, spells in own.items()}
    return {state: (table[:, 0], table[:, 1]) for state, table in tables.items()}
