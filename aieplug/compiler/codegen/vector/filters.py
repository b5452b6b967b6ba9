"""Weighted sums of neighbouring bytes, by the multiplier's convolution: eight taps at a time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from aieplug.arch.shapes import convolution
from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.vector.expression import builder, operands, operation
from aieplug.compiler.codegen.vector.forms import BITS, VECTORS, Form, Held
from aieplug.compiler.codegen.vector.matrices import byte_configuration
from aieplug.compiler.codegen.vector.multiplier import accumulator_kind
from aieplug.compiler.ir import I8, Constant, ConstantVector, Instruction, Value
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.ir.values import splatted

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector
    from aieplug.compiler.codegen.vector.sums import Term

_TAPS = 8
# Vectors, each of which some window continues into the next. Or one pointer, to all of the row.
Row = tuple[Value, ...]


class _Kind(NamedTuple):
    """Taps that agree in this can share an instruction."""

    row: Row
    signed: bool
    weights_signed: bool
    negate: bool


class _Tap(NamedTuple):
    term: "Term"
    data: Value
    signed: bool
    weight: Value | int
    weight_signed: bool
    negate: bool


def _window(value: Value) -> tuple[Value, Value, int] | None:
    """Two vectors, and the lane of the first from which this one runs on into the second."""
    if isinstance(value, Instruction) and value.op == "shufflevector":
        (a, b), first, lanes = value.operands, value.indices[0], value.type.lanes
        runs = value.indices == tuple(range(first, first + lanes))
        if runs and first > 0 and a.type == value.type:
            return a, b, first
    return None


def _places(values: Sequence[Value]) -> dict[Value, tuple[Row, int]]:
    """Where each window, and each vector that they are cut from, starts in its row."""
    windows = {value: window for value in values if (window := _window(value))}
    following: dict[Value, Value] = {}
    for a, b, _ in windows.values():
        if b not in following.values():
            following.setdefault(a, b)
    places: dict[Value, tuple[Row, int]] = {}
    for head in (each for each in following if each not in following.values()):
        row: Row = (head,)
        while row[-1] in following:
            row += (following[row[-1]],)
        places |= {each: (row, index * head.type.lanes) for index, each in enumerate(row)}
    return places | {
        value: (places[a][0], places[a][1] + first)
        for value, (a, b, first) in windows.items()
        if a in places and following.get(a) == b
    }


def _place_in_memory(load: Value) -> tuple[Row, int]:
    [pointer], offset = operands(load), 0
    while operation(pointer) == "ptradd" and isinstance(step := operands(pointer)[1], Constant):
        pointer, offset = operands(pointer)[0], offset + step.signed
    return (pointer,), offset


class Filters:
    def __init__(self, vectors: "VectorSelector") -> None:
        self.vectors, self.sel = vectors, vectors.sel
        self.kind = accumulator_kind(self.sel.isa_name, floating=False)
        self.outputs = BITS[self.kind] // 32

    def take(self, terms: list["Term"], lanes: int) -> tuple[Form | None, list["Term"]]:
        """The sum, in 32-bit lanes, of the terms that suit, and the others."""
        taps = [tap for term in terms if lanes % self.outputs == 0 and (tap := self._tap(term))]
        data = [tap.data for tap in taps]
        places = {each: _place_in_memory(each) for each in data if each in self.vectors.repeatable}
        places |= _places(data)
        groups: dict[_Kind, dict[int, _Tap]] = defaultdict(dict)
        for tap in (tap for tap in taps if tap.data in places):
            row, start = places[tap.data]
            groups[_Kind(row, tap.signed, tap.weight_signed, tap.negate)].setdefault(start, tap)
        total, rest = None, list(terms)
        for kind, group in groups.items():
            while group:
                first = min(group)
                near = {at - first: group.pop(at) for at in sorted(group) if at < first + _TAPS}
                if len(near) > 1:
                    total = self._convolve(total, kind, first, near)
                    for tap in near.values():
                        rest.remove(tap.term)
        return (Held(self.sel, 32 * lanes, self.kind, total) if total else None), rest

    def _tap(self, term: "Term") -> _Tap | None:
        negate, a, b, shift = term
        if b and splatted(a.value):
            a, b = b, a
        weight: Value | int = 1 << shift
        span = Range(1 << shift, 1 << shift)
        if b:
            if not ((scalar := splatted(b.value)) and self.vectors.is_invariant(b.value)):
                return None
            span = self.vectors.span(*b)
            weight = span.low if isinstance(scalar, Constant) else scalar
        if isinstance(weight, int) and negate:
            weight, span, negate = -weight, span.scaled(-1), False
        signed = span.fits(8, True)
        suits = a.bits == 8 and span.fits(8, signed)
        return _Tap(term, a.value, a.signed, weight, signed, negate) if suits else None

    def _convolve(
        self, total: list[Reg] | None, kind: _Kind, first: int, taps: dict[int, _Tap]
    ) -> list[Reg]:
        sel, windows = self.sel, self._windows(kind.row, first, taps)
        layout, weights = convolution(self.outputs, _TAPS), self._weights(taps)
        conf = byte_configuration(sel.isa_name, layout, kind.signed, kind.weights_signed)
        if total is None:
            name = "vnegmul" if kind.negate else "vmul"
            return [sel.emit(name, self.kind, a=each, b=weights, conf=conf) for each in windows]
        name = "vmsc" if kind.negate else "vmac"
        return [
            sel.emit(name, self.kind, acc=acc, a=each, b=weights, conf=conf)
            for acc, each in zip(total, windows, strict=True)
        ]

    def _windows(self, row: Row, first: int, taps: dict[int, _Tap]) -> list[Reg]:
        """For each accumulator, the bytes that its lanes need."""
        outputs, reach, lanes = self.outputs, max(taps), taps[0].data.type.lanes
        if row[0].type.is_pointer:
            whole = builder().load(I8.vector(lanes + reach), operands(taps[0].data)[0], 1)
            self.vectors.keep(whole, self.vectors.memory.load(whole))
            row, first = (whole,), 0
        each = row[0].type.lanes
        origins = [
            (row[(start + i) // each], (start + i) % each) if i < outputs + reach else None
            for start in range(first, first + lanes, outputs)
            for i in range(2 * outputs)
        ]
        return self.vectors.shuffles.rearranged(8, origins).cut(VECTORS[16 * outputs])

    def _weights(self, taps: dict[int, _Tap]) -> Reg:
        sel, weights = self.sel, [taps[at].weight if at in taps else 0 for at in range(_TAPS)]
        known = tuple(each % 256 if isinstance(each, int) else 0 for each in weights)
        vector = (
            ConstantVector(I8.vector(32), known * 4) if any(known) else Constant(I8.vector(64), 0)
        )
        [reg] = self.vectors.form(vector).cut("X")
        for index, weight in enumerate(weights):
            if not isinstance(weight, int):
                reg = sel.emit("vinsert.8", "X", a=reg, index=index, b=sel.scalar(weight))
        return reg
