"""Which memory accesses may meet, and how many iterations apart."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from aieplug.compiler import ir


@dataclass(frozen=True)
class Footprint:
    """`size` bytes at `offset` from an address that `key` names, inside one of `objects`."""

    objects: frozenset[Hashable]  # IR values, or spill slots
    key: Hashable | None  # None for anywhere in them
    offset: int
    size: int
    writes: bool
    step: int | None = None  # how far the address moves in an iteration of its block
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
    # They overlap if low < distance * step < high.
    low = earlier.offset - later.offset - later.size
    high = earlier.offset - later.offset + earlier.size
    step = earlier.step
    if step is None or step != later.step:
        return 0 if least == 0 and low < 0 < high else 1
    if step == 0:
        return least if low < 0 < high else None
    if step < 0:
        step, low, high = -step, -high, -low
    distance = max(least, low // step + 1)
    return distance if distance * step < high else None
