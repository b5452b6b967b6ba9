"""Packetizes the values of one loop body, each once, and in the narrowest lanes that hold it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.codegen.vector import selectable
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.editing import is_speculatable
from aieplug.compiler.ir.folding import EXTREMES, TRUE, FoldingBuilder
from aieplug.compiler.ir.linear import linear_parts
from aieplug.compiler.packetizer.analysis import Obstacle
from aieplug.compiler.packetizer.analysis.plan import MODULAR, Plan

Mask = ir.Value | None  # None stands for every lane
_WITH_FLAG = ("llvm.abs", "llvm.ctlz", "llvm.cttz", "llvm.is")  # whose last operand stays scalar


class Packet(NamedTuple):
    """A varying value. Its lanes may be narrower than its type, and then say how they extend."""

    vector: ir.Value
    signed: bool = False


def _lane_bits(bits: int) -> int:
    return max(8, 1 << (bits - 1).bit_length())


class Lanes:
    def __init__(self, plan: Plan, builder: FoldingBuilder, count: int) -> None:
        self.plan, self.builder, self.count = plan, builder, count
        self.scalars: dict[ir.Value, ir.Value] = {}  # the first lane, of whatever has a stride
        self.packets: dict[ir.Value, Packet] = {}
        self.captured: set[ir.Value] = set()  # as each lane left an inner loop

    def scalar(self, value: ir.Value) -> ir.Value:
        return self.scalars.get(value, value)

    def vector(self, value: ir.Value, bits: int = 0) -> ir.Value:
        """In lanes of its own type, or for an integer of so many bits."""
        type = ir.integer(bits, self.count) if bits else value.type.vector(self.count)
        if type.is_pointer or type.bits not in (1, 8, 16, 32, 64):
            kind = "a pointer" if type.is_pointer else f"a value of type {value.type}"
            raise Obstacle(f"{kind} differs irregularly between iterations", self.builder.line)
        if isinstance(value, ir.Undefined):
            return ir.Undefined(type)
        if value in self.packets:
            vector, signed = self.packets[value]
            return self.builder.resize(vector, type, signed)
        first = self.scalar(value)
        if first.type != type.element:
            first = self.builder.folded(self.builder.emit("trunc", type.element, first))
        vector = self.builder.splat(first, self.count)
        if stride := self.plan.values.stride(value):
            ramp = ir.ConstantVector(type, tuple(stride * lane for lane in range(self.count)))
            return self.builder.apply("add", vector, ramp)
        return vector

    def lane(self, value: ir.Value, lane: ir.Value) -> ir.Value:
        builder = self.builder
        if value not in self.packets and (stride := self.plan.values.stride(value)) is not None:
            if not stride:
                return self.scalar(value)
            index = lane if value.type.is_pointer else builder.resize(lane, value.type, False)
            return builder.apply("add", self.scalar(value), builder.apply("mul", index, stride))
        assert isinstance(value, ir.Instruction)
        scales = value.op in ("shl", "mul") and linear_parts(value) and value not in self.captured
        if value.op == "ptradd" or scales:
            return builder.copy(value, value.type, *(self.lane(v, lane) for v in value.operands))
        vector, signed = self.packets.get(value) or Packet(self.vector(value))
        return builder.resize(builder.extract(vector, lane), value.type, signed)

    def each_lane(
        self,
        mask: Mask,
        type: ir.Type,
        work: Callable[[ir.Value], ir.Value],
        unroll: bool = False,
        name: str = "lanes",
    ) -> ir.Value:
        """Do scalar work for the active lanes in order, and collect what it gives."""
        builder = self.builder
        result: ir.Value = ir.Undefined(type.vector(self.count))
        collected = [] if type == ir.VOID else [result]

        def step(lane: ir.Value, so_far: Sequence[ir.Value]) -> list[ir.Value]:
            def then() -> list[ir.Value]:
                value = work(lane)
                return [builder.insert(each, value, lane) for each in so_far]

            return builder.when(builder.extract(mask, lane) if mask else TRUE, then, so_far)

        def body(state: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            results = step(state[0], state[1:])
            following = builder.binary("add", state[0], 1)
            return [following, *results], builder.compare("ne", following, self.count)

        if unroll:
            for lane in range(self.count):
                collected = step(ir.Constant(ir.I32, lane), collected)
        else:
            collected = builder.repeat(name, [ir.Constant(ir.I32, 0), *collected], body)[1:]
        return collected[0] if collected else result

    def kept_bits(self, value: ir.Value) -> int:
        """The widest lanes of which a value's users need every bit; 0 if it is no integer."""
        if not value.type.is_int:
            return 0
        return min(value.type.bits, _lane_bits(self.plan.demand[value]))

    def _width(self, operands: Sequence[ir.Value], *needed: int) -> int:
        """At least what is needed. Narrowing operands further would only cost conversions."""
        held = [self.packets[each].vector.type.bits for each in operands if each in self.packets]
        return min(operands[0].type.bits, _lane_bits(max([*needed, *held])))

    def modular_bits(self, it: ir.Instruction, operands: Sequence[ir.Value]) -> int:
        if not it.type.is_int:
            return 0
        return min(self.kept_bits(it), self._width(operands, self.plan.facts.range(it).bits))

    def define(self, it: ir.Instruction, vector: ir.Value) -> None:
        signed = it.type.is_int and self.plan.facts.range(it).low < 0
        self.packets[it] = Packet(vector, signed)

    def packetize(self, it: ir.Instruction, mask: Mask) -> None:
        """Give a packet to a varying instruction that neither accesses memory nor is a phi."""
        if it.op == "ptradd":  # computed for one lane at a time, where it is used
            return
        if it.op in ("zext", "sext", "trunc"):
            self.packets[it] = self._resized(it)
            return
        vector = self._lane_wise(it) if is_speculatable(it) else None
        if vector and selectable(vector):
            self.define(it, vector)
            return

        def work(lane: ir.Value) -> ir.Value:
            return self.builder.copy(it, it.type, *(self.lane(v, lane) for v in it.operands))

        self.vector(ir.Undefined(it.type))  # raises for a type that no vector can hold
        self.define(it, self.each_lane(mask, it.type, work))

    def _resized(self, it: ir.Instruction) -> Packet:
        source, builder = it.operands[0], self.builder
        if it.type.bits == 1:
            lowest = builder.binary("and", self.vector(source, self._width([source], 1)), 1)
            return Packet(builder.compare("ne", lowest, 0))
        packet = self.packets.get(source)
        if packet is None:
            span = self.plan.facts.range(source)
            packet = Packet(self.vector(source, self._width([source], span.bits)), span.low < 0)
        held, kept = packet.vector.type.bits, self.kept_bits(it)
        if held >= kept:
            return Packet(builder.resize(packet.vector, ir.integer(kept, self.count), False))
        if it.op == "trunc" or (held < source.type.bits and (it.op == "sext" or not packet.signed)):
            return packet
        return Packet(self.vector(source), it.op == "sext")

    def _lane_wise(self, it: ir.Instruction) -> ir.Instruction:
        builder, operands, facts = self.builder, it.operands, self.plan.facts
        if it.op == "select":
            bits = self.modular_bits(it, operands[1:])
            uniform = self.plan.values.stride(operands[0], it) == 0
            condition = (self.scalar if uniform else self.vector)(operands[0])
            return builder.select(condition, *(self.vector(each, bits) for each in operands[1:]))
        if it.op in MODULAR:
            bits = self.modular_bits(it, operands)
            a, b = (self.vector(each, bits) for each in operands)
            return builder.binary(it.op, a, b)
        if it.op in ("shl", "lshr", "ashr") or it.intrinsic == intrinsics.SHIFT:
            return self._shifted(it)
        if (it.op == "icmp" and operands[0].type.is_int) or it.intrinsic in EXTREMES:
            span = facts.range(operands[0]).union(facts.range(operands[1]))
            bits = self._width(operands, span.bits)
            a, b = (self.vector(each, bits) for each in operands)
            name = it.predicate or it.intrinsic.removeprefix("llvm.")
            if name[0] == "s" and span.low >= 0:
                name = f"u{name[1:]}"
            return (builder.compare if it.op == "icmp" else builder.intrinsic)(name, a, b)
        if it.intrinsic == "llvm.abs":
            bits = self._width(operands[:1], facts.range(operands[0]).signed_bits)
            return builder.intrinsic("abs", self.vector(operands[0], bits), ir.Constant(ir.I1, 0))
        count = len(operands) - (it.intrinsic in _WITH_FLAG)
        return builder.widened(
            it, self.count, *map(self.vector, operands[:count]), *operands[count:]
        )

    def _shifted(self, it: ir.Instruction) -> ir.Instruction:
        (x, amount), facts = it.operands, self.plan.facts
        span, most = facts.range(x), facts.range(amount, signed=False).high
        if it.op == "call":
            shift = intrinsics.Shift.of(it)
            exact = facts.range(x, shift.from_signed)
            bits = self._width([x], exact.bits, most + 1, shift.to_bits)
            narrowed = shift._replace(from_bits=bits, from_signed=exact.low < 0)
            return narrowed.call(self.builder, self.vector(x, bits), self.vector(amount, bits))
        op = "lshr" if it.op == "ashr" and span.low >= 0 else it.op
        if op == "shl":
            bits = self.modular_bits(it, [x])
        else:
            exact = facts.range(x, signed=op == "ashr")
            bits = min(self._width([x], exact.bits), _lane_bits(self.plan.demand[it] + most))
        bits = min(x.type.bits, max(bits, _lane_bits(most + 1)))
        return self.builder.binary(op, self.vector(x, bits), self.vector(amount, bits))
