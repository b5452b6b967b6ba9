"""Stride analysis: the addressing mode of each load and store."""

from dataclasses import dataclass
from enum import Enum

from aieplug.compiler import ir
from aieplug.compiler.ir.linear import Linear
from aieplug.compiler.packetizer.analysis import Obstacle
from aieplug.compiler.packetizer.analysis.counters import Counter
from aieplug.compiler.packetizer.analysis.facts import Facts, accessed_type
from aieplug.compiler.packetizer.analysis.uniformity import Uniformity

_LARGEST_GROUP = 8  # elements from one lane's address to the next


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
        reach = (lanes - 1) * abs(self.stride) + max(self.type.size, other.type.size)
        is_near = abs(difference.constant) < reach
        return is_near and not interlock(self, other, difference.constant, abs(self.stride))


def interlock(a: Access, b: Access, distance: int, period: int) -> bool:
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
