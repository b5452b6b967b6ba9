"""Finds types and bounds that hold for a loop's variables at the start of every turn.

A guess is tried by translating the body, and grows until one more turn cannot leave it. A variable
that only has things added to it gets its bounds from the number of turns.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import bounds, mixing, numbers, paths
from aieplug.compiler.frontends.python.bounds import ENDLESS, Bounds, Drift
from aieplug.compiler.frontends.python.numbers import Number

ANY_TURNS = 1 << 44  # hours of a tile at one turn a cycle, and weeks of Python
_FEW_TURNS = 64  # which may be followed one by one
_PATIENCE = 2  # guesses, before bounds that still grow jump to one of these:
_ENDS = (0, 1 << 16, 1 << 31, 1 << 32, 1 << 63, 1 << 64, ENDLESS)
_FEWER_ENDS = (0, 1 << 32, ENDLESS)
# Steps of translation thrown away in one nest. Each loop's guesses multiply those of the loops in
# it, so past the first number a loop goes on from its last result, and past the second it hurries.
_THRIFTY, _HURRIED = 3000, 10_000

Variables = dict[str, Any]
Place = tuple[Hashable, ...]  # a variable's name, then the way into its tuples and cases


def _changed(value: Any, change: Callable[[Place, Number], Number], place: Place = ()) -> Any:
    """With each integer that has bounds replaced."""
    if type(value) is dict:
        return {name: _changed(each, change, (name,)) for name, each in value.items()}
    if type(value) is tuple:
        return tuple(_changed(each, change, (*place, k)) for k, each in enumerate(value))
    if not isinstance(value, Number):
        return value
    if value.cases:
        cases = tuple(
            case._replace(kind=change((*place, int), case.kind))
            if case.kind.is_python_int
            else case
            for case in value.cases
        )
        value = replace(value, cases=cases)
    return change(place, value) if value.bounds and value.dtype.kind in "iu" else value


def _integers(variables: Variables) -> dict[Place, Number]:
    found: dict[Place, Number] = {}

    def numbered(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(numbered, value))
        return numbers.number(value) if isinstance(value, int) else value

    def note(place: Place, x: Number) -> Number:
        found[place] = x
        return x

    _changed({name: numbered(each) for name, each in variables.items()}, note)
    return found


def _also_as_cases(variables: Variables) -> dict[Place, Number]:
    """A Python int may meet a variable of which it is one case."""
    found = _integers(variables)
    return {(*place, int): x for place, x in found.items() if x.is_python_int} | found


@dataclass
class Habits:
    """What a loop did when it was last translated, which is the first guess the next time."""

    drifts: dict[Place, Drift] = field(default_factory=dict)
    turns: int = ANY_TURNS
    patterns: Variables = field(default_factory=dict)


class Carried:
    def __init__(self, start: Variables, turns: int, habits: Habits, spent: int) -> None:
        self._start, self._most_turns, self._habits = _also_as_cases(start), turns, habits
        self._guesses, self._is_proven = 0, False
        self._drifts: dict[Place, Drift] = {}
        self._turns = turns
        repeats = min(turns, habits.turns) - 1
        patterns = {name: paths.blank(value) for name, value in start.items()}
        self._is_resumed = spent > _THRIFTY and bool(habits.patterns)
        if self._is_resumed:
            for name, last in habits.patterns.items():
                if isinstance(both := paths.common(patterns.get(name), last), Number):
                    patterns[name] = both

        def drifted(place: Place, span: Bounds) -> Bounds:
            if place not in habits.drifts or place not in self._start:
                return span
            drift = habits.drifts[place].repeated(repeats)
            return bounds.union(span, drift.starting_in(self._start[place].span))

        self._guess(patterns, drifted)

    def _guess(self, patterns: Variables, choose: Callable[[Place, Bounds], Bounds]) -> None:
        def guessed(place: Place, x: Number) -> Number:
            if not isinstance(x.value, ir.Undefined):
                return x
            span = _possible(x, choose(place, x.span))
            x = numbers.bounded(x, span)
            return replace(x, drifts={(self, place): Drift((0, 0))})

        self.patterns: Variables = {
            name: paths.with_room(each) for name, each in _changed(patterns, guessed).items()
        }

    def is_settled(self, latch: Variables, spent: int) -> bool:
        """Given the variables after a turn. If not, `patterns` has a better guess."""
        wider = {name: paths.common(each, latch[name]) for name, each in self.patterns.items()}
        has_its_types = paths.kind(tuple(wider.values())) == paths.kind((*self.patterns.values(),))
        guess, reached = _integers(self.patterns), self._reached(latch)
        self._guesses += 1
        self._habits.patterns = self.patterns
        has_seen_all = self._guesses >= self._most_turns
        if has_its_types and (self._is_proven or has_seen_all):
            return True
        holds = all(bounds.contains(x.span, reached.get(at, x.span)) for at, x in guess.items())
        is_hurried = self._is_resumed and spent > _HURRIED
        if has_its_types and holds:
            self._is_proven = True
            narrower = {at: reached.get(at, x.span) for at, x in guess.items()}
            is_tight = all(_costs_the_same(x.span, narrower[at]) for at, x in guess.items())
            if is_tight or is_hurried:
                return True
            self._guess(self.patterns, lambda at, _: narrower[at])
            return False
        is_few = self._most_turns <= _FEW_TURNS and spent <= _THRIFTY
        is_patient = not is_hurried and (is_few or self._guesses <= _PATIENCE)
        ends = _FEWER_ENDS if spent > _HURRIED else _ENDS

        def grown(place: Place, met: Bounds) -> Bounds:
            if place not in guess or place not in reached:
                return met
            old = guess[place].span
            low, high = bounds.union(old, reached[place])
            if low < old[0] and not is_patient:
                low = next(-end for end in ends if -end <= low)
            if high > old[1] and not is_patient:
                high = next((end - 1 for end in ends if end > high), ENDLESS)
            return bounds.spanning(low, high)

        self._is_proven = False
        self._guess(wider, grown)
        return False

    def _reached(self, latch: Variables) -> dict[Place, Bounds]:
        """The bounds at the start of any turn, if the guess held at the start of those before."""
        guess, ends = _integers(self.patterns), _also_as_cases(latch)
        self._drifts = {
            place: end.drifts[self, place]
            for place, end in ends.items()
            if (self, place) in end.drifts and place in self._start and place in guess
        }
        self._turns = min([self._most_turns, *self._turns_by_counters(guess, ends)])
        self._habits.drifts = {at: Drift(each.step) for at, each in self._drifts.items()}
        self._habits.turns = self._turns
        found = {}
        for place, end in ends.items():
            start = self._start.get(place, end).span
            found[place] = bounds.union(start, end.span)
            if drift := self._drifts.get(place):
                drifted = drift.repeated(self._turns - 1).starting_in(start)
                holds = bounds.contains(guess[place].span, found[place])
                found[place] = bounds.overlap(drifted, found[place]) if holds else drifted
        return {at: _possible(guess[at], x) if at in guess else x for at, x in found.items()}

    def _turns_by_counters(
        self, guess: dict[Place, Number], ends: dict[Place, Number]
    ) -> Iterator[int]:
        """A variable that always moves one way, and has not gone far, has not moved often."""
        for place, (step, fresh) in self._drifts.items():
            if not step or fresh or step[0] <= 0 <= step[1] or int in place or guess[place].cases:
                continue
            if bounds.contains(guess[place].span, ends[place].span):
                moved = bounds.of_result("sub", ends[place].span, self._start[place].span)
                yield 1 + max(moved[1] // step[0] if step[0] > 0 else moved[0] // step[1], 0)

    def seen_from_outside(self, variables: Variables) -> Variables:
        """Where the loop is left, its drifts become those of the loops around it."""

        def outside(_: Place, x: Number) -> Number:
            drifts = dict(x.drifts)
            for place, start in self._start.items():
                last = drifts.pop((self, place), None)
                if last and (each := self._drifts.get(place)):
                    whole = each.repeated(self._turns - 1).then(last)
                    drifts |= {origin: first.then(whole) for origin, first in start.drifts.items()}
            return x if drifts == x.drifts else replace(x, drifts=drifts)

        own = {name: each for name, each in variables.items() if name in self.patterns}
        return variables | dict(_changed(own, outside))


def _possible(x: Number, span: Bounds) -> Bounds:
    """A NumPy integer stays within its type, and a mixed one within its cases."""
    if x.is_python_int:
        return span
    own = [each.span if each.weak else numbers.limits(each.dtype) for each in mixing.kinds(x)]
    return bounds.overlap(span, bounds.union(*own))


def _costs_the_same(wide: Bounds, narrow: Bounds) -> bool:
    return all(
        (a < 0, a.bit_length()) == (b < 0, b.bit_length())
        for a, b in zip(wide, narrow, strict=True)
    )
