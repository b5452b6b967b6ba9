"""The dependences between iterations that limit the number of lanes."""

import itertools
import math
from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.ir.linear import Linear, atom
from aieplug.compiler.packetizer.analysis import MOST_LANES, Obstacle
from aieplug.compiler.packetizer.analysis.accesses import Access, interlock
from aieplug.compiler.packetizer.analysis.counters import Counter
from aieplug.compiler.packetizer.analysis.facts import Facts

_MOST_CHECKS = 12  # of gaps, when the loop starts


class Gap(NamedTuple):
    """The distance between two streams through one array, which only the run can tell."""

    constant: int
    terms: frozenset[tuple[ir.Value, int]]
    bytes_a_lane: int


class Dependences:
    """How many iterations can run together with the result of running them in turn, why no more,
    and which gaps must be longer than a vector. The accesses are in the order of their running."""

    def __init__(
        self, accesses: list[Access], loop: ir.Loop, facts: Facts, counter: Counter
    ) -> None:
        self.most_lanes = MOST_LANES
        self.obstacle: Obstacle | None = None
        self.gaps: list[Gap] = []
        repeated = {it: child for child in loop.children for it in child.instructions()}
        for earlier, later in itertools.combinations_with_replacement(accesses, 2):
            if not (earlier.is_store or later.is_store) or not earlier.shares_array(later):
                continue
            inner = repeated.get(earlier.instruction)
            both_ways = inner is not None and inner is repeated.get(later.instruction)
            if earlier is later and not both_ways:
                continue  # one store writes its lanes in order
            # Packetizing lets a later lane's earlier access overtake an earlier lane's later one.
            limit = _first_conflict(earlier, later, facts, counter)
            if both_ways:
                limit = min(limit, _first_conflict(later, earlier, facts, counter))
            is_settled = limit == MOST_LANES or self._can_check(earlier, later, counter)
            if not is_settled and limit < self.most_lanes:
                store, other = (later, earlier) if later.is_store else (earlier, later)
                verb = "write" if other.is_store else "read"
                reason = f"one iteration may {verb} an element of {store.name} that another writes"
                self.most_lanes, self.obstacle = limit, Obstacle(reason, store.instruction.line)

    def _can_check(self, a: Access, b: Access, counter: Counter) -> bool:
        distance = counter.first(a.address - b.address)
        are_alike = a.is_affine and b.is_affine and a.stride == b.stride
        if not (are_alike and a.stride and distance.terms):
            return False
        bytes_a_lane = max(abs(a.stride), a.type.size, b.type.size)
        gap = Gap(distance.constant, distance.variable_part, bytes_a_lane)
        if gap not in self.gaps and len(self.gaps) < _MOST_CHECKS:
            self.gaps.append(gap)
        return gap in self.gaps


def _first_conflict(ahead: Access, behind: Access, facts: Facts, counter: Counter) -> int:
    """The fewest lanes by which one access must be ahead to touch what the other does."""
    if _are_apart(ahead, behind, facts):
        return MOST_LANES
    fixed = [_fixed(each, counter) for each in (ahead, behind)]
    stride, gap = counter.stride(fixed[0]), fixed[0] - fixed[1]
    if stride != counter.stride(fixed[1]):
        return 1
    # The rest of each address can be anywhere in its range, whatever the other's is.
    rest = [ahead.address - fixed[0], behind.address - fixed[1]]
    middle, near, far = map(facts.range_of, [gap, *rest])
    low, high = middle.low + near.low - far.high, middle.high + near.high - far.low
    period = math.gcd(*(k for each in (gap, *rest) for k in each.terms.values()))
    for lanes in range(1, MOST_LANES):
        travel = lanes * stride
        in_reach = low + travel < behind.type.size and high + travel > -ahead.type.size
        if in_reach and not (period and interlock(ahead, behind, gap.constant + travel, period)):
            return lanes
    return MOST_LANES


def _fixed(access: Access, counter: Counter) -> Linear:
    """The part of an address that stays the same throughout an iteration."""
    terms = access.address.terms.items()
    kept = {each: k for each, k in terms if each in counter.steps or each not in counter.inside}
    return Linear(kept, access.address.constant)


def _are_apart(a: Access, b: Access, facts: Facts) -> bool:
    """Whether they keep to different parts of their array, whatever the iteration."""
    if len(a.arrays) > 1 or a.arrays != b.arrays:
        return False
    first, second = (facts.range_of(each.address - atom(a.arrays[0])) for each in (a, b))
    return first.high + a.type.size <= second.low or second.high + b.type.size <= first.low
