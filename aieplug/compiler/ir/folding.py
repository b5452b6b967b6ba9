"""Constant folding and algebraic identities, one instruction at a time."""

import operator
from collections.abc import Callable, Sequence

from aieplug.compiler.ir.builder import Builder, Operand
from aieplug.compiler.ir.types import I1, Type
from aieplug.compiler.ir.values import (
    BINARY,
    Block,
    Constant,
    ConstantVector,
    Instruction,
    Undefined,
    Value,
    splatted,
)

EXTREMES = {"llvm.smin": "slt", "llvm.smax": "sgt", "llvm.umin": "ult", "llvm.umax": "ugt"}
SWAPPED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
NEGATED = {"lt": "ge", "gt": "le", "le": "gt", "ge": "lt", "eq": "ne", "ne": "eq"}
TRUE, FALSE = Constant(I1, 1), Constant(I1, 0)

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << min(b, 64),
    "lshr": operator.rshift,
    "udiv": lambda a, b: a // (b or 1),
    "urem": lambda a, b: a % (b or 1),
}
_SIGNED: dict[str, Callable[[int, int], int]] = {
    "ashr": lambda a, b: a >> (b & 63),
    "sdiv": lambda a, b: _towards_zero(a, b or 1),
    "srem": lambda a, b: a - b * _towards_zero(a, b or 1),
}
_RIGHT_IDENTITY = {"mul": 1, "udiv": 1, "and": -1} | dict.fromkeys(
    ("add", "sub", "or", "xor", "shl", "lshr", "ashr", "ptradd"), 0
)
_ABSORBING = {"mul": 0, "and": 0, "or": -1}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor")


def _towards_zero(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def comparison_of(it: Instruction) -> str | None:
    """The predicate of an icmp, or that on which a minimum or maximum takes its first operand."""
    return it.predicate if it.op == "icmp" else EXTREMES.get(it.intrinsic)


def holds(predicate: str, a: Constant, b: Constant) -> bool:
    pair = (a.signed, b.signed) if predicate[0] == "s" else (a.bits, b.bits)
    return bool(getattr(operator, predicate[-2:])(*pair))


def _evaluated(it: Instruction, operands: list[Constant]) -> Value | None:
    if it.op in _ARITHMETIC:
        return Constant(it.type, _ARITHMETIC[it.op](operands[0].bits, operands[1].bits))
    if it.op in _SIGNED:
        return Constant(it.type, _SIGNED[it.op](operands[0].signed, operands[1].signed))
    if it.op == "icmp":
        return Constant(it.type, int(holds(it.predicate, *operands)))
    if it.op in ("trunc", "zext", "sext"):
        return Constant(it.type, operands[0].signed if it.op == "sext" else operands[0].bits)
    if it.intrinsic in EXTREMES:
        return operands[not holds(EXTREMES[it.intrinsic], *operands)]
    if it.op == "extractelement":
        return Constant(it.type, operands[0].bits)
    return None


def _evaluated_by_lane(it: Instruction) -> Value | None:
    """Such as the mask of a tail whose length is known."""
    vectors = [each for each in it.operands if isinstance(each, ConstantVector)]
    if it.callee.startswith("llvm.vector.reduce.or.") and it.type == I1:
        return Constant(I1, any(vectors[0].lanes))
    if it.op != "icmp" and it.op not in _ARITHMETIC:
        return None
    columns = ([Constant(x.type.element, bits) for bits in _lanes(x)] for x in it.operands)
    results = (_evaluated(it, list(row)) for row in zip(*columns, strict=True))
    lanes = tuple(each.bits for each in results if isinstance(each, Constant))
    return ConstantVector(it.type, lanes) if len(set(lanes)) > 1 else Constant(it.type, lanes[0])


def _lanes(constant: Value) -> Sequence[int]:
    if isinstance(constant, ConstantVector):
        return constant.lanes
    assert isinstance(constant, Constant)
    return [constant.bits] * constant.type.lanes


def fold(it: Instruction) -> Value | None:
    """A constant or an existing value that equals the instruction, if there is an evident one."""
    operands = it.operands
    if it.op == "phi":
        sources = set(operands) - {it}
        return sources.pop() if len(sources) == 1 else None
    if it.op == "freeze":
        return operands[0]
    if it.op == "select":
        if isinstance(operands[0], Constant):
            return operands[2 - operands[0].bits]
        return operands[1] if operands[1] == operands[2] else None
    if it.op == "shufflevector" and isinstance(scalar := splatted(it), Constant):
        return Constant(it.type, scalar.bits)
    if operands and all(isinstance(each, (Constant, ConstantVector)) for each in operands):
        constants = [each for each in operands if isinstance(each, Constant)]
        is_uniform = len(constants) == len(operands)
        if result := _evaluated(it, constants) if is_uniform else _evaluated_by_lane(it):
            return result
    if it.op in _RIGHT_IDENTITY:
        for a, b in (operands, operands[::-1])[: 1 + (it.op in _COMMUTATIVE)]:
            if not isinstance(b, Constant):
                continue
            if b == Constant(b.type, _RIGHT_IDENTITY[it.op]):
                return a
            if it.op in _ABSORBING and b == Constant(b.type, _ABSORBING[it.op]):
                return b
        if it.op in ("and", "or") and operands[0] == operands[1]:
            return operands[0]
    return None


class FoldingBuilder(Builder):
    """A builder that knows at once when a result is a constant.

    The blocks that it makes join their function when that is next tidied.
    """

    def folded(self, instruction: Instruction) -> Value:
        """The instruction just built, or what makes it unnecessary."""
        simpler = fold(instruction)
        if simpler is None:
            return instruction
        self.block.instructions.pop()
        return simpler

    def apply(self, operation: str, a: Value, b: Operand) -> Value:
        """A binary instruction, or an intrinsic such as smax. Pointers can be added to."""
        if a.type.is_pointer:
            return self.folded(self.ptradd(a, b))
        build = self.binary if operation in BINARY else self.intrinsic
        return self.folded(build(operation, a, b))

    def negated(self, value: Value) -> Value:
        return self.apply("sub", Constant(value.type, 0), value)

    def copy(self, it: Instruction, type: Type, *operands: Value) -> Instruction:
        """The same operation on other operands, less its promises about overflow: it may now run
        in lanes, or on values, where they do not hold."""
        flags = it.flags if it.type.is_float else frozenset()
        return self.emit(
            it.op,
            type,
            *operands,
            name=it.name,
            flags=flags,
            predicate=it.predicate,
            callee=it.callee,
            align=it.align,
            indices=it.indices,
        )

    def widened(self, it: Instruction, lanes: int, *operands: Value) -> Instruction:
        """The same operation, lane by lane, on vectors of so many lanes."""
        result = self.copy(it, it.type.vector(lanes), *operands)
        pairs = zip((it, *it.operands), (result, *operands), strict=True)
        suffixes = {old.type.suffix: new.type.suffix for old, new in pairs if new.type.lanes}
        suffixes[f"v{it.type.lanes}"] = f"v{lanes}"
        result.callee = ".".join(suffixes.get(part, part) for part in it.callee.split("."))
        return result

    def when(
        self,
        condition: Value,
        then: Callable[[], list[Value]],
        otherwise: Sequence[Value] = (),
    ) -> list[Value]:
        """Branch around what `then` builds. If skipped, it gives `otherwise`, then undefined."""
        if condition == TRUE:
            return then()
        skipped, body, join = self.block, Block("then"), Block("join")
        self.branch(condition, body, join)
        self.block = body
        results = then()
        self.jump(join)
        last, self.block = self.block, join
        defaults = [*otherwise, *(Undefined(each.type) for each in results[len(otherwise) :])]
        pairs = zip(results, defaults, strict=True)
        return [self.phi(new.type, (new, last), (old, skipped)) for new, old in pairs]

    def repeat(
        self,
        name: str,
        initial: Sequence[Value],
        body: Callable[[list[Value]], tuple[list[Value], Value]],
    ) -> list[Value]:
        """A loop. Its body takes the state, and returns the next and whether to go round again."""
        before, header, after = self.block, Block(name), Block("after")
        self.jump(header)
        self.block = header
        phis = [self.phi(each.type, (each, before)) for each in initial]
        state, again = body(list(phis))
        for phi, value in zip(phis, state, strict=True):
            phi.add_incoming(value, self.block)
        self.branch(again, header, after)
        self.block = after
        return state

    def any(self, mask: Value) -> Value:
        return self.call(f"llvm.vector.reduce.or.{mask.type.suffix}", I1, mask)

    def window(self, a: Value, b: Value | None, start: int, lanes: int) -> Value:
        """Consecutive lanes of a followed by b."""
        if start == 0 and lanes == a.type.lanes:
            return a
        return self.folded(self.shuffle(a, b, range(start, start + lanes)))

    def concatenate(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        half = 1 << (len(parts) - 1).bit_length() - 1
        a, b = self.concatenate(parts[:half]), self.concatenate(parts[half:])
        lanes, rest = a.type.lanes, b.type.lanes
        if rest < lanes:
            b = self.shuffle(b, None, [*range(rest), *[-1] * (lanes - rest)])
        return self.shuffle(a, b, range(lanes + rest))
