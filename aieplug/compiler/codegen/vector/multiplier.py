"""Sums of lane-by-lane products in the accumulators, for integers and floats alike."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from aieplug.arch.multiplies import SHIFT_16, Mode, configuration, dense_shapes
from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.selection.selector import Selector
from aieplug.compiler.codegen.vector.forms import HALF, VECTORS, Form, Held
from aieplug.compiler.ir import Type

# What Peano and Chess give an instruction that only adds floats.
_FLOAT_SUM = {"aie2": (2, 3, 0), "aie2p": (2, 3, 1)}


class Product(NamedTuple):
    a: Form
    b: Form
    bits: int  # of a lane of either factor
    negate: bool = False
    level: int = 0  # it counts 2 ** (16 * level) times
    a_signed: bool = False
    b_signed: bool = False
    invariant: bool = False  # whether b is, so that arranging it costs nothing

    @property
    def setting(self) -> tuple[int, int, bool, bool, bool]:
        """Products that agree in this can share an instruction. The highest level sorts first."""
        return -self.level, self.bits, self.negate, self.a_signed, self.b_signed


class Addend(NamedTuple):
    """A term whose lanes are already as wide as the accumulator's."""

    form: Form
    negate: bool = False


def accumulator_kind(isa: str, floating: bool) -> str:
    return "DM" if isa == "aie2p" else "BM" if floating else "CM"


@cache
def _elementwise(isa: str, bits: int, total: Type) -> tuple[Mode, int, int]:
    """The mode that multiplies lane by lane, its terms, and the bits of one term of a factor."""
    return next(
        (mode, layout.terms, layout.lanes * bits)
        for mode, (a_bits, b_bits, layout, _) in dense_shapes(isa, total.is_float).items()
        if a_bits == b_bits == bits and (mode[0] == 1) == (total.bits == 64)
        if all(layout.pick(lane, 0) == (lane, lane) for lane in range(layout.lanes))
        if layout.terms == 1 or layout.pick(0, 1) == (layout.lanes, layout.lanes)
    )


class Multiplier:
    def __init__(self, sel: Selector, type: Type, roomy: bool = False) -> None:
        """`type` is that of the sum: a vector of i32, i64 or float."""
        self.sel, self.type, self.roomy = sel, type, roomy
        self.kind = accumulator_kind(sel.isa_name, type.is_float)
        self.suffix = ".f" if type.is_float else ""

    def sum(self, products: Sequence[Product], addends: Sequence[Addend]) -> Form:
        addends = sorted(addends, key=lambda addend: addend.negate)
        starts = addends and not addends[0].negate and not any(each.level for each in products)
        total = addends.pop(0).form if starts else None
        level = max((each.level for each in products), default=0)
        for group in self._groups(products):
            total = self._multiply(total, group, SHIFT_16 * (group[0].level < level))
            level = group[0].level
        for addend in addends:
            total = self._add(total, addend)
        assert total is not None
        return total

    def _shape(self, bits: int) -> tuple[Mode, int, int]:
        return _elementwise(self.sel.isa_name, bits, self.type.element)

    def _groups(self, products: Sequence[Product]) -> list[list[Product]]:
        """The products of each instruction: two, where that does not cost more moves than one."""
        groups: list[list[Product]] = []
        ordered = sorted(products, key=lambda product: product.setting)
        for _, alike in groupby(ordered, key=lambda product: product.setting):
            waiting = None
            for product in alike:
                _, terms, size = self._shape(product.bits)
                halved = size == HALF and product.a.held().kind == "X"
                if terms == 1 or (halved and product.invariant and self.type.is_int):
                    groups.append([product])
                elif waiting:
                    waiting.append(product)
                    waiting = None
                else:
                    groups.append(waiting := [product])
        return groups

    def _factors(self, group: list[Product]) -> tuple[list[Reg], list[Reg]]:
        """A and B for each accumulator."""
        sel, first = self.sel, group[0]
        _, terms, size = self._shape(first.bits)
        if len(group) == 2:
            sides = [each.a for each in group], [each.b for each in group]
            a, b = (
                [
                    sel.join(VECTORS[2 * size], pair)
                    for pair in zip(*(form.cut(VECTORS[size]) for form in side), strict=True)
                ]
                for side in sides
            )
            return a, b
        if terms == 1 or size > HALF:  # AIE2P has a form for operands of half the size
            kind = "Y" if min(size, first.a.bits) > 2 * HALF else "X"
            return first.a.cut(kind), first.b.cut(kind)
        return self._with_a_zero_term(first)

    def _with_a_zero_term(self, product: Product) -> tuple[list[Reg], list[Reg]]:
        sel = self.sel
        zero = sel.part(sel.emit("vbcst.32", "X", a=0), "W", 0)
        halves = product.b.cut("W")
        if self.type.is_int and product.a.held().kind != "W":
            wholes = product.a.cut("X")
            return [wholes[i // 2] for i in range(len(halves))], [
                sel.join("X", [zero, half] if i % 2 else [half, zero])
                for i, half in enumerate(halves)
            ]
        rest = zero if self.type.is_float else None  # garbage times zero could be a NaN
        a = [self._beside(half, rest) for half in product.a.cut("W")]
        return a, [self._beside(half, zero) for half in halves]

    def _beside(self, half: Reg, rest: Reg | None) -> Reg:
        """In a loop with registers to spare, the zeros are written once and stay in theirs."""
        sel, block = self.sel, self.sel.block
        if not (rest and self.roomy and block.loop and half.var.home is block):
            return sel.join("X", [half, rest])
        whole = sel.fresh(block, "X")
        sel.copy(sel.part(whole, "W", 1), rest, block.loop.preheader)
        sel.copy(sel.part(whole, "W", 0), half)
        return whole

    def _multiply(self, total: Form | None, group: list[Product], flags: int) -> Form:
        first = group[0]
        conf = configuration(self._shape(first.bits)[0], first.a_signed, first.b_signed) | flags
        a, b = self._factors(group)
        if total is None:
            return self._each("vnegmul" if first.negate else "vmul", conf, a=a, b=b)
        return self._each(
            "vmsc" if first.negate else "vmac", conf, acc=total.cut(self.kind), a=a, b=b
        )

    def _add(self, total: Form | None, addend: Addend) -> Form:
        mode = _FLOAT_SUM[self.sel.isa_name] if self.type.is_float else (self.type.bits // 64, 0, 0)
        # Only one port loads accumulators, so that is left to the addend that starts the sum.
        conf, regs = configuration(mode), addend.form.held().cut(self.kind)
        if total is None:
            return self._each("vneg", conf, acc=regs)
        name = "vsub" if addend.negate else "vadd"
        return self._each(name, conf, acc=total.cut(self.kind), acc2=regs)

    def _each(self, name: str, conf: int, **operands: list[Reg]) -> Held:
        regs = [
            self.sel.emit(
                name + self.suffix, self.kind, conf=conf, **dict(zip(operands, row, strict=True))
            )
            for row in zip(*operands.values(), strict=True)
        ]
        return Held(self.sel, self.type.total_bits, self.kind, regs)
