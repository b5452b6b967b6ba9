"""Scalars and vectors of generated code, used much as NumPy's arrays are.

Integers wrap. A type's signedness decides `>>`, comparisons, `minimum` and widening. Python
numbers and scalars are broadcast; otherwise both sides must have the same shape, and the left
gives the type. A shift by the lane's width or more is undefined, so mask or clamp the amount.
"""

import functools
import operator
import struct
from collections.abc import Callable, Iterable, Sequence

from .function import Function
from .types import Type, boolean, f32, i32, i64, integer, pointer

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda number, places: number << places % 64,
    "ashr": lambda number, places: number >> places % 64,
    "lshr": lambda number, places: number >> places % 64,
}
_ZERO_IS_NEUTRAL = {"add", "sub", "or", "xor", "shl", "ashr", "lshr"}


class Value:
    __slots__ = ("function", "known", "name", "type")

    def __init__(self, function: Function, type: Type, name: str, known: int | None = None):
        self.function = function
        self.type = type
        self.name = name
        self.known = known  # an integer scalar's value, if that is certain while translating

    def __str__(self) -> str:
        return f"{self.type.llvm} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a generated value has no truth yet: use where()")

    def __len__(self) -> int:
        return self.type.lanes

    def derive(self, type: Type, expression: str) -> "Value":
        return Value(self.function, type, self.function.compute(expression))

    def like(self, other: "Operand") -> "Value":
        """`other`, broadcast to this value's type."""
        if not isinstance(other, Value):
            return constant(self.function, self.type, other)
        if other.type.lane_bits != self.type.lane_bits or len(other) not in (1, len(self)):
            raise TypeError(f"{other.type} does not match {self.type}")
        return other if len(other) == len(self) else other.broadcast(len(self))

    def _paired(self, other: "Operand") -> tuple["Value", "Value"]:
        left = self.broadcast(len(other)) if isinstance(other, Value) and len(self) == 1 else self
        return left, left.like(other)

    def _binary(self, opcode: str, other: "Operand") -> "Value":
        left, right = self._paired(other)
        if left.known is not None and right.known is not None:
            return left.like(_FOLDS[opcode](left.known, right.known))
        if right.known == 0 and opcode in _ZERO_IS_NEUTRAL:
            return left
        prefix = "f" if left.type.kind == "f" else ""
        return left.derive(left.type, f"{prefix}{opcode} {left}, {right.name}")

    def _compare(self, relation: str, other: "Operand") -> "Value":
        left, right = self._paired(other)
        if left.known is not None and right.known is not None:
            holds = getattr(operator, relation)(left.known, left.type.wrap(right.known))
            return constant(self.function, boolean, holds)
        if left.type.kind == "f":
            test = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        elif relation in ("eq", "ne"):
            test = f"icmp {relation}"
        else:
            test = f"icmp {'s' if left.type.signed else 'u'}{relation}"
        return left.derive(boolean * len(left), f"{test} {left}, {right.name}")

    def __add__(self, other: "Operand") -> "Value":
        return self._binary("add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self._binary("sub", other)

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __mul__(self, other: "Operand") -> "Value":
        return self._binary("mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        """For floats only."""
        return self._binary("div", other)

    def __and__(self, other: "Operand") -> "Value":
        return self._binary("and", other)

    def __or__(self, other: "Operand") -> "Value":
        return self._binary("or", other)

    def __xor__(self, other: "Operand") -> "Value":
        return self._binary("xor", other)

    def __lshift__(self, other: "Operand") -> "Value":
        return self._binary("shl", other)

    def __rlshift__(self, other: int) -> "Value":
        return self.like(other) << self

    def __rshift__(self, other: "Operand") -> "Value":
        return self._binary("ashr" if self.type.signed else "lshr", other)

    def __neg__(self) -> "Value":
        return self.derive(self.type, f"fneg {self}") if self.type.kind == "f" else 0 - self

    def __invert__(self) -> "Value":
        return self ^ -1

    def __abs__(self) -> "Value":
        if self.type.kind == "f":
            return intrinsic("fabs", self)
        return intrinsic("abs", self, constant(self.function, boolean, 0))

    def __eq__(self, other: "Operand") -> "Value":  # type: ignore[override]
        return self._compare("eq", other)

    def __ne__(self, other: "Operand") -> "Value":  # type: ignore[override]
        return self._compare("ne", other)

    def __lt__(self, other: "Operand") -> "Value":
        return self._compare("lt", other)

    def __le__(self, other: "Operand") -> "Value":
        return self._compare("le", other)

    def __gt__(self, other: "Operand") -> "Value":
        return self._compare("gt", other)

    def __ge__(self, other: "Operand") -> "Value":
        return self._compare("ge", other)

    def minimum(self, other: "Operand") -> "Value":
        return intrinsic("smin" if self.type.signed else "umin", *self._paired(other))

    def maximum(self, other: "Operand") -> "Value":
        return intrinsic("smax" if self.type.signed else "umax", *self._paired(other))

    def leading_zeros(self) -> "Value":
        return intrinsic("ctlz", self, constant(self.function, boolean, 0))

    def opaque(self) -> "Value":
        """The same vector, but LLVM no longer knows how it was made."""
        return intrinsic("arithmetic.fence", self.view(f32)).view(self.type.lane)

    def any(self) -> "Value":
        unpadded = _widened(self, self.type.host_lanes)
        return unpadded.view(integer(unpadded.type.bits, False)) != 0

    def astype(self, lane: Type) -> "Value":
        """Convert each lane's number. A float out of an integer's range is undefined."""
        old, new = self.type, lane * len(self)
        if old.kind == "f" and new.kind == "f":
            opcode = "fpext" if new.bits > old.bits else "fptrunc"
        elif old.kind == "f":
            opcode = "fptosi" if new.signed else "fptoui"
        elif new.kind == "f":
            opcode = "sitofp" if old.signed else "uitofp"
        elif self.known is not None:
            return constant(self.function, new, self.known)
        else:
            opcode = "trunc" if new.bits < old.bits else "sext" if old.signed else "zext"
        if old.llvm == new.llvm:
            return Value(self.function, new, self.name)
        return self.derive(new, f"{opcode} {self} to {new.llvm}")

    def view(self, lane: Type) -> "Value":
        """The same bits in other lanes. Booleans are one bit each, lane 0 lowest."""
        new = lane.filling(self.type.bits)
        if new.llvm == self.type.llvm:
            return self if new == self.type else self.astype(lane)
        return self.derive(new, f"bitcast {self} to {new.llvm}")

    def broadcast(self, lanes: int) -> "Value":
        if lanes == 1:
            return self
        if self.known is not None:
            return constant(self.function, self.type * lanes, self.known)
        type = self.type * lanes
        first = self.derive(type, f"insertelement {type.llvm} poison, {self}, i32 0")
        return first[[0] * lanes]

    def __getitem__(self, index: "int | slice | Iterable[int] | Value") -> "Value":
        """One lane, or the lanes listed. A generated index must be a scalar, and in range."""
        if isinstance(index, int | Value):
            if len(self) == 1:
                return self
            lane = index if isinstance(index, Value) else f"i32 {range(len(self))[index]}"
            return self.derive(self.type.lane, f"extractelement {self}, {lane}")
        return shuffle(self, None, range(len(self))[index] if isinstance(index, slice) else index)

    def replaced(self, index: "int | Value", lane: "Value") -> "Value":
        at = index if isinstance(index, Value) else f"i32 {index}"
        return self.derive(self.type, f"insertelement {self}, {lane}, {at}")

    def window(self, start: "Value", lanes: int) -> "Value":
        """`self[start : start + lanes]` for a generated start, which must keep it in range."""
        if start.known is not None:
            return self[start.known : start.known + lanes]
        scratch = Value(self.function, pointer, self.function.allocate(2 * self.type.bits // 8))
        scratch.store(self)
        skipped_bytes = start.astype(i64) * (self.type.lane_bits // 8)
        return scratch.offset(skipped_bytes).load(self.type * lanes)

    def offset(self, distance: "int | Value") -> "Value":
        """This pointer, moved by some bytes."""
        step = distance if isinstance(distance, Value) else f"i64 {distance}"
        return self.derive(pointer, f"getelementptr i8, {self}, {step}")

    def element(self, index: "Value", type: Type) -> "Value":
        """The address of an item in the array at this pointer."""
        return self.derive(pointer, f"getelementptr {type.llvm}, {self}, {index}")

    def load(self, type: Type) -> "Value":
        """A vector's padding is read too, so there must be memory behind it."""
        name = self.function.assign(f"load {type.llvm}, {self}, align 1")
        return Value(self.function, type, name)

    def store(self, value: "Value") -> None:
        if len(value) == value.type.host_lanes:
            self.function.statement(f"store {value}, {self}, align 1")
        else:
            half = value.type.host_lanes // 2
            self.store(value[:half])
            self.offset(half * value.type.lane_bits // 8).store(value[half:])


Operand = Value | int | float


def _literal(lane: Type, number: float) -> str:
    if lane.kind == "f":
        if lane.lane_bits == 32:  # LLVM takes a double's digits, but only those a float can hold
            [number] = struct.unpack("f", struct.pack("f", number))
        return f"0x{struct.pack('>d', number).hex()}"
    return str(integer(lane.lane_bits, lane.lane_bits > 1).wrap(int(number)))


def _vector(type: Type, literals: list[str]) -> str:
    lane, padding = type.lane.llvm, ["poison"] * (type.host_lanes - type.lanes)
    return f"<{lane} {f', {lane} '.join(literals + padding)}>"


def _uniform(type: Type, number: float) -> tuple[str, int | None]:
    """A constant's name, and what is known of it."""
    literal = _literal(type.lane, number)
    if type.lanes > 1:
        return f"splat ({type.lane.llvm} {literal})", None
    return literal, None if type.kind == "f" else type.wrap(int(number))


_whole_constant = functools.lru_cache(4096)(_uniform)  # not for floats, whose zeros are equal


def constant(function: Function, type: Type, numbers: float | Sequence[float]) -> Value:
    """One number in every lane, or a number for each."""
    if isinstance(numbers, int):
        return Value(function, type, *_whole_constant(type, numbers))
    lane = type.lane
    if not isinstance(numbers, float):
        return Value(function, type, _vector(type, [_literal(lane, each) for each in numbers]))
    return Value(function, type, *_uniform(type, numbers))


def shuffle(first: Value, second: Value | None, lanes: Iterable[int]) -> Value:
    """Pick lanes from two vectors of one type, numbered on from the first into the second."""
    picks = [int(lane) for lane in lanes]
    if picks == list(range(len(first))):
        return first
    if len(picks) == 1:
        return first[picks[0]] if second is None else concatenate([first, second])[picks[0]]
    count, padding = len(first), first.type.host_lanes - len(first)
    places = [str(pick if pick < count else pick + padding) for pick in picks]
    mask = f"{(i32 * len(picks)).llvm} {_vector(i32 * len(picks), places)}"
    other = f"{first.type.llvm} poison" if second is None else second
    return first.derive(first.type * len(picks), f"shufflevector {first}, {other}, {mask}")


def concatenate(parts: Sequence[Value]) -> Value:
    """Join scalars or vectors of one lane type, the first lowest."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if all(len(part) == 1 for part in parts):
        joined = Value(first.function, first.type * len(parts), "poison")
        for index, part in enumerate(parts):
            joined = joined.replaced(index, part)
        return joined
    low, high = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    width = max(len(low), len(high))
    picks = [*range(len(low)), *range(width, width + len(high))]
    return shuffle(_widened(low, width), _widened(high, width), picks)


def _widened(value: Value, lanes: int) -> Value:
    if len(value) == 1:
        return value.broadcast(lanes)
    return value[[lane % len(value) for lane in range(lanes)]]


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """At least one of the two choices must be a Value."""
    model = chosen if isinstance(chosen, Value) else otherwise
    assert isinstance(model, Value)
    if len(model) == 1:
        widths = [len(side) for side in (condition, otherwise) if isinstance(side, Value)]
        model = model.broadcast(max(widths))
    if condition.known is not None:
        return model.like(chosen if condition.known else otherwise)
    choices = f"{model.like(chosen)}, {model.like(otherwise)}"
    return model.derive(model.type, f"select {condition}, {choices}")


def zero_unless(condition: Value, build: Callable[[], Value]) -> Value:
    """For a rare condition. The work that `build` generates is done only if it holds."""
    function = condition.function
    before = function.current_label
    with function.rarely(condition):
        value, inside = build(), function.current_label
    incoming = f"[zeroinitializer, %{before}], [{value.name}, %{inside}]"
    return Value(function, value.type, function.assign(f"phi {value.type.llvm} {incoming}"))


def intrinsic(name: str, *arguments: Value) -> Value:
    """Call `llvm.<name>`, which must be overloaded on its first argument and return that type."""
    first = arguments[0]
    callee = f"{first.type.llvm} @llvm.{name}.{first.type.suffix}"
    parameters = ", ".join(argument.type.llvm for argument in arguments)
    first.function.declarations.add(f"declare {callee}({parameters})")
    return first.derive(first.type, f"call {callee}({', '.join(map(str, arguments))})")
