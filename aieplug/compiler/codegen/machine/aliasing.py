"""Which memory accesses may meet, and how many iterations apart."""

from collections.abc import Hashable, Iterator, Mapping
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


def may_meet(a: Footprint, b: Footprint) -> bool:
    """Whether their order could matter, wherever in their objects they are."""
    if a.volatile and b.volatile:
        return True
    return (a.writes or b.writes) and any(_may_share(x, y) for x in a.objects for y in b.objects)


def meetings(accesses: Mapping[int, Footprint], looping: bool) -> Iterator[tuple[int, int, int]]:
    """The places of an access and of one that depends on it, and the iterations between them."""
    kinds: dict[Hashable, list[tuple[int, Footprint]]] = {}
    for place, access in accesses.items():
        kind = access.objects, access.writes, access.volatile
        kinds.setdefault(kind, []).append((place, access))
    for firsts, seconds in product(kinds.values(), repeat=2):
        if not may_meet(firsts[0][1], seconds[0][1]):
            continue
        for (i, a), (j, b) in product(firsts, seconds):
            if looping:
                yield i, j, _first_meeting(a, b, least=int(i >= j))
            elif i < j and not _are_apart(a, b):
                yield i, j, 0


def _are_comparable(a: Footprint, b: Footprint) -> bool:
    return a.key is not None and a.key == b.key and not (a.volatile and b.volatile)


def _are_apart(a: Footprint, b: Footprint) -> bool:
    """Within one iteration."""
    return not -a.size < a.offset - b.offset < b.size and _are_comparable(a, b)


def _first_meeting(earlier: Footprint, later: Footprint, least: int) -> int:
    """The fewest iterations, from `least` up, after which `later` may depend on `earlier`."""
    if not _are_comparable(earlier, later):
        return least
    if earlier.steps is None or earlier.steps != later.steps:
        return 1 if _are_apart(earlier, later) else least
    # They overlap if the address has moved by more than low, and less than high.
    low = earlier.offset - later.offset - later.size
    high = earlier.offset - later.offset + earlier.size
    return _first_within(earlier.steps, low, high, least)


@lru_cache(1 << 12)
def _first_within(steps: Steps, low: int, high: int, least: int) -> int:
    for distance in range(least, _FARTHEST):
        moves = [{distance // n * step, -(-distance // n) * step} for n, step in steps]
        if any(low < sum(each) < high for each in product(*moves)):
            return distance
    return _FARTHEST
