"""Cuts words into records, all at once, and finds the records again after damage."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from aieplug.log.records import Log, Origin
from aieplug.log.template import Template, Words

Indices = NDArray[np.intp]


class Frames:
    """The records among some candidates: the word at `heads[i]` may begin one of `origins[of[i]]`.

    An origin whose text is no template rules its candidates out, as does a record's passing `ends`.
    """

    def __init__(
        self, heads: Indices, of: Indices, origins: Sequence[Origin], ends: Indices | int
    ) -> None:
        sizes = [1 + each.text.words if isinstance(each.text, Template) else 0 for each in origins]
        after = heads + np.array(sizes, np.intp)[of]
        kept = np.flatnonzero((after > heads) & (after <= ends))
        kept = kept[_outside_arguments(heads[kept], after[kept])]
        self.heads, self.after, self.of = heads[kept], after[kept], of[kept]
        self._origins = list(origins)
        self._remarks: list[tuple[int, Origin]] = []

    def gaps(self, starts: Indices, ends: Indices) -> Iterator[tuple[int, int]]:
        """The stretches that no record covers, within ranges that hold all the records."""
        opens = np.sort(np.concatenate([starts, self.after]), kind="stable")
        closes = np.sort(np.concatenate([self.heads, ends]), kind="stable")
        wide = opens < closes
        return zip(opens[wide].tolist(), closes[wide].tolist(), strict=True)

    def cut(self, count: int) -> None:
        self.heads, self.after, self.of = self.heads[:count], self.after[:count], self.of[:count]

    def remark(self, at: int, origin: Origin) -> None:
        """Put a record of the decoder's own in front of the word at that index."""
        self._remarks.append((at, origin._replace(text=f"[{origin.text}]\n")))

    def log(self, words: Words, dropped: int, newest: Mapping[int, int]) -> Log:
        remarks = sorted(self._remarks, key=lambda remark: remark[0])
        numbers: dict[Origin, int] = {}
        of = [numbers.setdefault(each, len(self._origins) + len(numbers)) for _, each in remarks]
        places = np.searchsorted(self.heads, [at for at, _ in remarks])
        return Log(
            words,
            np.insert(self.heads, places, 0),
            np.insert(self.of, places, of),
            [*self._origins, *numbers],
            dropped,
            sum(origin.kind == "damaged" for _, origin in remarks),
            newest,
        )


def _outside_arguments(heads: Indices, after: Indices) -> NDArray[np.bool_]:
    """Which candidates are not an argument of an earlier record. Nearly always, all of them."""
    kept = np.ones(len(heads), bool)
    for index in np.flatnonzero(after[:-1] > heads[1:]).tolist():
        if kept[index]:
            kept[index + 1 : np.searchsorted(heads, after[index])] = False
    return kept
