"""Stride analysis of loads and stores, and the dependences that limit the number of lanes."""

import itertools
import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.ir.editing import instructions_of
from aieplug.compiler.ir.linear import Linear, atom
from aieplug.compiler.packetizer.facts import Counter, Facts, accessed_type
from aieplug.compiler.packetizer.ids import WIDEST
from aieplug.compiler.packetizer.uniformity import Obstacle, Uniformity

_LARGEST_GROUP = 8  # elements from one lane's address to the next
_MOST_CHECKS = 12


class Mode(Enum):
    SCALAR = "scalar"
    SEQUENTIAL = "sequential"
    INTERLEAVED = "interleaved"
    ARBITRARY = "arbitrary"


@dataclass(eq=False)
class Access:
    instruction: ir.Instruction
    arrays: list[ir.Value]
    address: Linear
    stride: int | None  # in bytes
    is_affine: bool  # whether the address depends on nothing in the loop but its counters

    @property
    def is_store(self) -> bool:
        return self.instruction.op == "store"

    @property
    def type(self) -> ir.Type:
        return accessed_type(self.instruction)

    @property
    def mode(self) -> Mode:
        size = self.type.size
        if self.stride == 0:
            return Mode.SCALAR
        if self.stride is None or self.stride % size or self.instruction.align < size:
            return Mode.ARBITRARY
        if abs(self.stride) > _LARGEST_GROUP * size or self.address.constant % size:
            return Mode.ARBITRARY
        return Mode.SEQUENTIAL if self.stride == size else Mode.INTERLEAVED

    @property
    def name(self) -> str:
        return " or ".join(getattr(array, "name", "") or "a local array" for array in self.arrays)

    def shares_array(self, other: "Access") -> bool:
        return any(array in other.arrays for array in self.arrays)

    def may_meet(self, other: "Access", lanes: int) -> bool:
        """Whether any lane of one can touch what any lane of the other does."""
        difference = self.address - other.address
        if difference.terms or not self.stride or self.stride != other.stride:
            return self.shares_array(other)
        is_near = abs(difference.constant) < (lanes - 1) * abs(self.stride) + max(
            self.type.size, other.type.size
        )
        return is_near and not _interlock(self, other, difference.constant, abs(self.stride))


def _interlock(a: Access, b: Access, distance: int, period: int) -> bool:
    """Whether they stay apart if a is so far past b, give or take any number of periods."""
    return b.type.size <= distance % period <= period - a.type.size


def find_access(it: ir.Instruction, facts: Facts, counter: Counter, values: Uniformity) -> Access:
    pointer, type = it.operands[-1], accessed_type(it)
    arrays = facts.arrays(pointer)
    if arrays is None:
        raise Obstacle("it uses a pointer that could point into any array", it.line)
    if "volatile" in it.flags or type.is_pointer or type.bits == 1:
        raise Obstacle("it accesses volatile memory, or pointers in memory", it.line)
    address = facts.form(pointer)
    return Access(it, arrays, address, values.stride(pointer, it), counter.is_affine(address))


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
        self.most_lanes = WIDEST
        self.obstacle: Obstacle | None = None
        self.gaps: list[Gap] = []
        repeated = {it: child for child in loop.children for it in instructions_of(child)}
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
            if (
                limit < WIDEST
                and not self._can_check(earlier, later, counter)
                and limit < self.most_lanes
            ):
                store, other = (later, earlier) if later.is_store else (earlier, later)
                verb = "write" if other.is_store else "read"
                reason = f"one iteration may {verb} an element of {store.name} that another writes"
                self.most_lanes, self.obstacle = limit, Obstacle(reason, store.instruction.line)

    def _can_check(self, a: Access, b: Access, counter: Counter) -> bool:
        distance = counter.first(a.address - b.address)
        if not (
            a.is_affine and b.is_affine and a.stride and a.stride == b.stride and distance.terms
        ):
            return False
        gap = Gap(
            distance.constant, distance.variable_part, max(abs(a.stride), a.type.size, b.type.size)
        )
        if gap not in self.gaps and len(self.gaps) < _MOST_CHECKS:
            self.gaps.append(gap)
        return gap in self.gaps


def _first_conflict(ahead: Access, behind: Access, facts: Facts, counter: Counter) -> int:
    """The fewest lanes by which one access must be ahead to touch what the other does."""
    if _are_apart(ahead, behind, facts):
        return WIDEST
    fixed = [_fixed(each, counter) for each in (ahead, behind)]
    stride, gap = counter.stride(fixed[0]), fixed[0] - fixed[1]
    if stride != counter.stride(fixed[1]):
        return 1
    # The rest of each address can be anywhere in its range, whatever the other's is.
    rest = [ahead.address - fixed[0], behind.address - fixed[1]]
    middle, near, far = map(facts.range_of, [gap, *rest])
    low, high = middle.low + near.low - far.high, middle.high + near.high - far.low
    period = math.gcd(*(k for each in (gap, *rest) for k in each.terms.values()))
    for lanes in range(1, WIDEST):
        travel = lanes * stride
        in_reach = low + travel < behind.type.size and high + travel > -ahead.type.size
        if in_reach and not (period and _interlock(ahead, behind, gap.constant + travel, period)):
            return lanes
    return WIDEST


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
