"""The intervals in which Python's integers stay, which decide how many bits keep them."""

import operator
from collections.abc import Hashable, Mapping
from itertools import product
from typing import NamedTuple

Bounds = tuple[int, int]  # both ends are included

_MOST_BITS = 100
_FAR = 1 << _MOST_BITS  # an end beyond this stands for no end at all
ENDLESS = 1 << 2 * _MOST_BITS


def union(*parts: Bounds) -> Bounds:
    return min(low for low, _ in parts), max(high for _, high in parts)


def overlap(a: Bounds, b: Bounds) -> Bounds:
    """`a` itself if they have nothing in common, as happens in code that is never reached."""
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else a


def contains(outer: Bounds, inner: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def spanning(*ends: int) -> Bounds:
    low, high = min(ends), max(ends)
    return -ENDLESS if low < -_FAR else min(low, _FAR), ENDLESS if high > _FAR else max(high, -_FAR)


def of_result(name: str, a: Bounds, b: Bounds) -> Bounds:
    """For an operation by its name in the `operator` module. A divisor of 0 gives 0."""
    if name in ("and_", "or_", "xor"):
        return _bitwise(name, a, b)
    if name == "mod":
        rest = min(b[0] + 1, 0), max(b[1] - 1, 0)
        return spanning(*(overlap(rest, (0, a[1])) if min(a[0], b[0]) >= 0 else rest))
    if name in ("floordiv", "rshift") and not contains((-_FAR, _FAR), a):
        return -ENDLESS, ENDLESS
    rights = list(b)
    if name in ("lshift", "rshift"):
        rights = [min(max(end, 0), _MOST_BITS + 1) for end in b]
    if name == "pow":
        largest = max(map(abs, a))
        most = min(largest, _FAR) ** min(max(b[1], 0), _MOST_BITS + 1)
        return spanning(-most if a[0] < 0 else 0, max(most, 1), largest)
    if name == "floordiv" and b[0] <= 0 <= b[1]:
        return spanning(0, *(x // y for x, y in product(a, (-1, 1)) if b[0] <= y <= b[1]))
    return spanning(*(getattr(operator, name)(x, y) for x, y in product(a, rights)))


def _bitwise(name: str, a: Bounds, b: Bounds) -> Bounds:
    if name == "and_" and (masks := [high for low, high in (a, b) if low >= 0]):
        return 0, min(masks)
    top = 1 << max(max(end, ~end).bit_length() for end in (*a, *b))
    return spanning(-top if min(a[0], b[0]) < 0 else 0, top - 1)


def where(relation: str, a: Bounds, b: Bounds) -> Bounds:
    """What is left of `a` where a comparison with `b` holds."""
    if relation == "ne":
        return overlap(a, (a[0] + (b == (a[0], a[0])), a[1] - (b == (a[1], a[1]))))
    low = a[0] if relation in ("lt", "le") else b[0] + (relation == "gt")
    high = a[1] if relation in ("gt", "ge") else b[1] - (relation == "lt")
    return spanning(*overlap(a, (low, high)))


class Drift(NamedTuple):
    """A value is a loop's variable, as the turn found it, plus `step`; or else it is in `fresh`."""

    step: Bounds | None
    fresh: Bounds | None = None

    def plus(self, amount: Bounds) -> "Drift":
        return Drift(*(part and of_result("add", part, amount) for part in self))

    def union(self, other: "Drift") -> "Drift":
        return Drift(
            *(union(a, b) if a and b else a or b for a, b in zip(self, other, strict=True))
        )

    def then(self, later: "Drift") -> "Drift":
        """`later` starts from the value that this gives."""
        moved = self.plus(later.step) if later.step else Drift(None)
        return moved.union(Drift(None, later.fresh))

    def repeated(self, most: int) -> "Drift":
        """Any number of times, from none to `most`."""
        total = of_result("mul", self.step or (0, 0), (0, most))
        return Drift((0, 0), self.fresh).plus(total)

    def starting_in(self, start: Bounds) -> Bounds:
        return Drift(None, start).then(self).fresh or start


Drifts = Mapping[Hashable, Drift]  # from each variable that a value was made from by adding


def either_drifts(*values: tuple[Bounds, Drifts]) -> Drifts:
    """Those of a value that is one of these."""
    found = {origin: Drift(None) for _, drifts in values for origin in drifts}
    for origin, (bounds, drifts) in product(found, values):
        found[origin] = found[origin].union(drifts.get(origin, Drift(None, bounds)))
    return found
