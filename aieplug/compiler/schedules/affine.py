"""Sums of loop counters, and conditions on them."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

Terms = tuple[tuple[str, int], ...]  # a loop's name and its factor, in order of the names


@dataclass(frozen=True)
class Affine:
    """Arithmetic that would not be affine raises `TypeError`."""

    terms: Terms = ()
    constant: int = 0

    @staticmethod
    def of(value: Any) -> Affine:
        return value if isinstance(value, Affine) else Affine((), operator.index(value))

    @staticmethod
    def counter(name: str) -> Affine:
        return Affine(((name, 1),))

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.terms}

    def factor(self, name: str) -> int:
        return dict(self.terms).get(name, 0)

    def part(self, names: Collection[str]) -> Affine:
        """The terms in these counters, without the constant."""
        return Affine(tuple(term for term in self.terms if term[0] in names))

    def at(self, values: Mapping[str, Any]) -> Any:
        """Its value where every counter is a number or an array."""
        return sum((values[name] * factor for name, factor in self.terms), self.constant)

    def substituted(self, values: Mapping[str, Affine | int]) -> Affine:
        return Affine.of(self.at({name: Affine.counter(name) for name in self.names} | {**values}))

    def bounds(self, extents: Mapping[str, int]) -> tuple[int, int]:
        spans = [factor * (extents[name] - 1) for name, factor in self.terms]
        below, above = sum(min(0, each) for each in spans), sum(max(0, each) for each in spans)
        return self.constant + below, self.constant + above

    def divided(self, divisor: int) -> Affine:
        """By a number that divides every factor and the constant."""
        terms = tuple((name, factor // divisor) for name, factor in self.terms)
        return Affine(terms, self.constant // divisor)

    def text(self, prefix: str = "") -> str:
        """As both Python and isl read it."""
        parts = [f"{factor} * " * (factor != 1) + prefix + name for name, factor in self.terms]
        return " + ".join(parts + [str(self.constant)] * bool(self.constant or not parts))

    def __add__(self, other: Any) -> Affine:
        other = Affine.of(other)
        sums = ((x, self.factor(x) + other.factor(x)) for x in sorted(self.names | other.names))
        return Affine(tuple(term for term in sums if term[1]), self.constant + other.constant)

    def __mul__(self, other: Any) -> Affine:
        times = operator.index(other)
        terms = tuple((name, factor * times) for name, factor in self.terms if times)
        return Affine(terms, self.constant * times)

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Any) -> Affine:
        return self + -Affine.of(other)

    def __rsub__(self, other: Any) -> Affine:
        return Affine.of(other) - self

    def __bool__(self) -> bool:
        raise TypeError("a counter has no one truth value")

    __radd__, __rmul__ = __add__, __mul__


# It holds where, in some clause, no sum is negative.
Condition = tuple[tuple[Affine, ...], ...]
ALWAYS: Condition = ((),)


def all_of(*conditions: Condition) -> Condition:
    """Clauses that plainly cannot hold are left out, or each `!=` would double their number."""
    found = ALWAYS
    for condition in conditions:
        clauses = (_tightened(first + second) for first, second in product(found, condition))
        found = tuple(dict.fromkeys(each for each in clauses if each is not None))
    return found


def _tightened(clause: tuple[Affine, ...]) -> tuple[Affine, ...] | None:
    """Of the sums that differ only by a constant, the least. None if two contradict each other."""
    least: dict[Terms, Affine] = {}
    for each in clause:
        least[each.terms] = min(each, least.get(each.terms, each), key=lambda x: x.constant)
    for each in least.values():
        opposite = least.get((-each).terms)
        if opposite is not None and each.constant + opposite.constant < 0:
            return None
    return tuple(least.values())
