"""The core's state as one block of generated code sees it.

State is in memory between blocks. Inside one, each place is loaded at most once and stored once,
at the end. Modes are speculated: the block is made for their likely values, behind guards.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from aieplug_sim.core.layout import WORD, Place
from aieplug_sim.jit import Function, Type, Value, concatenate, constant, i64, pointer, u32, where

Hints = dict[Place, int]  # what scalar places probably hold


class Unpredictable(Exception):
    """A mode's value cannot be guarded at the start of this block."""


class Piece(NamedTuple):
    """Some words of a value. They are cut out only if something needs them alone."""

    whole: Value
    first: int
    words: int


class Guard(NamedTuple):
    place: Place
    mask: int
    expected: int
    span: range | None = None  # if given, every value outside it counts as `WORD`

    def observe(self, value: Value) -> Value:
        if self.span is None:
            return value & self.mask
        return where((value & self.mask) - self.span.start < len(self.span), value, WORD)


class Input(NamedTuple):
    """A value from before the block, and the line that loads it."""

    places: tuple[Place, ...]
    value: Value
    line: int


def split(places: Sequence[Place], value: Value) -> dict[Place, Piece]:
    pieces, first = {}, 0
    for place in places:
        pieces[place] = Piece(value, first, place.words)
        first += place.words
    assert 32 * first == value.type.bits, f"{value.type} does not fill {first} words"
    return pieces


def _follows(earlier: Piece, later: Piece) -> bool:
    return earlier.whole is later.whole and earlier.first + earlier.words == later.first


def _cut(piece: Piece) -> Value:
    if 32 * piece.words == piece.whole.type.bits:
        return piece.whole
    return piece.whole.view(u32)[piece.first : piece.first + piece.words]


def _adjoin(places: Sequence[Place]) -> bool:
    return all(
        low.words > 1 and low.offset + 4 * low.words == high.offset
        for low, high in pairwise(places)
    )


class Frame:
    def __init__(self, function: Function, hints: Hints) -> None:
        self.function = function
        self.state = Value(function, pointer, "%state")
        self.inputs: list[Input] = []
        self.guards: dict[Guard, None] = {}
        self.written: set[Place] = set()
        self._hints = hints
        self._current: dict[Place, Piece] = {}
        self._copies: dict[str, tuple[Place, int]] = {}  # values that are an input, masked

    def constant(self, type: Type, number: int) -> Value:
        return constant(self.function, type, number)

    def field(self, offset: int) -> Value:
        return self.state.offset(offset)

    def set_field(self, offset: int, value: Value | int) -> None:
        wide = value.astype(i64) if isinstance(value, Value) else self.constant(i64, value)
        self.field(offset).store(wide)

    def read(self, places: Sequence[Place], newer: dict[Place, Piece] | None = None) -> Value:
        """`newer` holds writes that have not landed, but that reach this reader by a bypass."""
        missing = [place for place in places if place not in self._current]
        for group in [missing] if missing and _adjoin(missing) else [[each] for each in missing]:
            self._load(tuple(group))
        runs: list[Piece] = []
        for place in places:
            piece = newer[place] if newer and place in newer else self._current[place]
            if runs and _follows(runs[-1], piece):
                runs[-1] = runs[-1]._replace(words=runs[-1].words + piece.words)
            else:
                runs.append(piece)
        if len(runs) == 1:
            return _cut(runs[0])
        return concatenate([_cut(run).view(u32) for run in runs])

    def _load(self, places: tuple[Place, ...]) -> None:
        value = self.field(places[0].offset).load(u32 * sum(place.words for place in places))
        self.inputs.append(Input(places, value, len(self.function.lines) - 1))
        self._current.update(split(places, value))
        if len(value) == 1:
            self._copies[value.name] = places[0], WORD

    def write(self, places: Sequence[Place], value: Value) -> None:
        for place, piece in split(places, value).items():
            if place.words == 1:
                piece = Piece(self._masked(_cut(piece).view(u32), place.mask), 0, 1)
            self._current[place] = piece
            self.written.add(place)

    def _masked(self, value: Value, mask: int) -> Value:
        if mask == WORD:
            return value
        masked = value & mask
        if value.name in self._copies:
            place, kept = self._copies[value.name]
            self._copies[masked.name] = place, kept & mask
        return masked

    def hint(self, value: Value) -> int | None:
        if value.name not in self._copies:
            return value.known
        place, kept = self._copies[value.name]
        return self._hints[place] & kept if place in self._hints else None

    def mode(self, value: Value, mask: int) -> int:
        """The masked value, which the block may from now on rely on."""
        likely = self.hint(value)
        if likely is None:
            raise Unpredictable
        if value.known is None:
            place, kept = self._copies[value.name]
            self.guards[Guard(place, mask & kept, likely & mask)] = None
        return likely & mask

    def assume_outside(self, value: Value, span: range) -> None:
        """Rely on an input being outside `span`, or as it is now if that is inside."""
        place, kept = self._copies[value.name]
        likely = self.hint(value)
        expected = likely if likely is not None and likely in span else WORD
        self.guards[Guard(place, kept, expected, span)] = None

    def is_input(self, value: Value) -> bool:
        return value.name in self._copies

    def final_hints(self) -> Hints:
        hints = dict(self._hints)
        for place in self.written:
            likely = self.hint(self._current[place].whole) if place.words == 1 else None
            if likely is None:
                hints.pop(place, None)
            else:
                hints[place] = likely
        return hints

    def changed_inputs(self) -> Iterator[tuple[Input, Value]]:
        """Each input that the block overwrites, with its final value."""
        for each in self.inputs:  # reading may add inputs, which the loop then reaches
            if self.written.intersection(each.places):
                yield each, self.read(each.places).view(u32)

    def write_back(self) -> None:
        runs: list[list[Place]] = []
        for place in sorted(self.written):
            last = runs[-1][-1] if runs else place
            if _adjoin([last, place]) and _follows(self._current[last], self._current[place]):
                runs[-1].append(place)
            else:
                runs.append([place])
        for run in runs:
            self.field(run[0].offset).store(self.read(run))
