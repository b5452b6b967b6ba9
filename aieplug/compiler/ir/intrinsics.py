"""The calls that are ours, and their meaning in plain instructions.

    i32 aieplug.global_id.D()    this work item's index along dimension D; the last is the fastest
    TO  aieplug.shift.ROUNDING.{saturate,wrap}.TO.FROM(FROM x, FROM amount)
            x / 2**amount, exactly, then rounded, then narrowed. 0 <= amount < FROM's bits.
            TO and FROM are as s8 or u32. A vector form adds a last part, such as .v32
    void aieplug.event.N()       the core's instruction event 0 or 1

A reduction is a plain load, operation and store; a float sum has `reassoc` if any order will do.
printf is ordinary code: a record on the stack, and a call of `aieplug.log.layout.APPEND_FUNCTION`.
"""

from collections.abc import Callable
from typing import NamedTuple

from aieplug.compiler.ir.builder import Builder
from aieplug.compiler.ir.types import I32, integer, integer_limits
from aieplug.compiler.ir.values import Block, Constant, Function, Instruction, Value

GLOBAL_ID = "aieplug.global_id"
SHIFT = "aieplug.shift"
EVENT = "aieplug.event"

ROUNDINGS = ("floor", "half_up", "half_even", "half_away")


def number(call: Instruction) -> int:
    """The dimension of an id, or the number of an event."""
    return int(call.callee.split(".")[2])


class Shift(NamedTuple):
    rounding: str
    saturate: bool
    to_signed: bool
    to_bits: int
    from_signed: bool
    from_bits: int

    @classmethod
    def of(cls, call: Instruction) -> "Shift":
        rounding, overflow, to, source = call.callee.split(".")[2:6]
        types = (to[0] == "s", int(to[1:]), source[0] == "s", int(source[1:]))
        return cls(rounding, overflow == "saturate", *types)

    def call(self, builder: Builder, x: Value, amount: Value) -> Instruction:
        lanes = x.type.lanes
        parts = [SHIFT, self.rounding, "saturate" if self.saturate else "wrap"]
        parts += [f"{'us'[self.to_signed]}{self.to_bits}"]
        parts += [f"{'us'[self.from_signed]}{self.from_bits}"] + [f"v{lanes}"] * bool(lanes)
        return builder.call(".".join(parts), integer(self.to_bits, lanes), x, amount)

    def expand(self, builder: Builder, x: Value, amount: Value) -> Value:
        result: Value = builder.binary("ashr" if self.from_signed else "lshr", x, amount)
        if self.rounding != "floor":
            carry = self._rounds_up(builder, x, amount, result)
            result = builder.binary("add", result, builder.cast("zext", carry, x.type))
        if self.saturate:
            low, high = integer_limits(self.to_bits, self.to_signed)
            lowest, highest = integer_limits(self.from_bits, self.from_signed)
            if low > lowest:
                result = builder.intrinsic("smax", result, low)
            if high < highest:
                result = builder.intrinsic("smin" if self.from_signed else "umin", result, high)
        return builder.resize(result, integer(self.to_bits, x.type.lanes), self.from_signed)

    def _rounds_up(self, builder: Builder, x: Value, amount: Value, floor: Value) -> Value:
        # Judged from the bits shifted out, since adding a half first could overflow.
        unit = builder.binary("shl", Constant(x.type, 1), amount)
        mask = builder.binary("sub", unit, 1)
        rest: Value = builder.binary("and", x, mask)
        if self.rounding == "half_even":
            limit = builder.binary("lshr", unit, 1)
            odd = builder.binary("and", builder.binary("and", floor, 1), mask)
            return builder.compare("ugt", builder.binary("add", rest, odd), limit)
        limit = builder.binary("lshr", mask, 1)
        if self.rounding == "half_away" and self.from_signed:
            limit = builder.binary("add", limit, builder.binary("lshr", x, self.from_bits - 1))
        return builder.compare("ugt", rest, limit)


def global_id(builder: Builder, dimension: int) -> Instruction:
    return builder.call(f"{GLOBAL_ID}.{dimension}", I32)


def rewrite(function: Function, rule: Callable[[Builder, Instruction], Value | None]) -> None:
    """Offer each instruction to `rule`, which returns a replacement that it built, or None."""
    replacements: dict[Value, Value] = {}
    for block in function.blocks:
        builder = Builder(Block())
        for instruction in block.instructions:
            builder.line = instruction.line
            replacement = rule(builder, instruction)
            if replacement is None:
                builder.block.instructions.append(instruction)
            else:
                replacements[instruction] = replacement
        block.instructions = builder.block.instructions
    function.replace(replacements)
