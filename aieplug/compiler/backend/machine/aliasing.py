"""Which memory accesses may meet, and how many iterations apart."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

from aieplug.compiler import ir

Steps = tuple[tuple[int, int], ...]  # (n, bytes): a move after every nth iteration
_FARTHEST = 64  # iterations: accesses are taken to meet by then


@dataclass(frozen=True)
class Footprint:
    """`size` bytes at `offset` from an address that `key` names, inside one of `objects`."""

    objects: frozenset[Hashable]  # IR values, or spill slots
    key: Hashable | None  # None for anywhere in them
    offset: int
    size: int
    writes: bool
    steps: Steps | None = None  # of the address, if its block is a loop and they are known
    volatile: bool = False

    def anywhere(self) -> "Footprint":
        return replace(self, key=None)


def _is_unknown(thing: Hashable) -> bool:
    if isinstance(thing, ir.Instruction):
        return thing.op != "alloca"
    return isinstance(thing, ir.Constant | ir.Undefined)


def _may_share(a: Hashable, b: Hashable) -> bool:
    if a == b:
        return True
    if not isinstance(a, ir.Value) or not isinstance(b, ir.Value):
        return False
    if _is_unknown(a) or _is_unknown(b):
        return True
    if isinstance(a, ir.Symbol) and isinstance(b, ir.Symbol):
        return False
    return all(
        isinstance(each, ir.Symbol)
        or (isinstance(each, ir.Argument) and "noalias" not in each.attributes)
        for each in (a, b)
    )


def first_meeting(earlier: Footprint, later: Footprint, least: int = 0) -> int | None:
    """The fewest iterations, from `least` up, after which `later` may depend on `earlier`."""
    if earlier.volatile and later.volatile:
        return least
    if not (earlier.writes or later.writes):
        return None
    if not any(_may_share(a, b) for a in earlier.objects for b in later.objects):
        return None
    if earlier.key is None or earlier.key != later.key:
        return least
    # They overlap if the address has moved by more than low, and less than high.
    low = earlier.offset - later.offset - later.size
    high = earlier.offset - later.offset + earlier.size
    if earlier.steps is None or earlier.steps != later.steps:
        return 0 if least == 0 and low < 0 < high else 1
    return _first_within(earlier.steps, low, high, least)


@lru_cache(1 << 12)
def _first_within(steps: Steps, low: int, high: int, least: int) -> int:
    for distance in range(least, _FARTHEST):
        moves = [{distance // n * step, -(-distance // n) * step} for n, step in steps]
        if any(low < sum(each) < high for each in product(*moves)):
            return distance
    return _FARTHEST
