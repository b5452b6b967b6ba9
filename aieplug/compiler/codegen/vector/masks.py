"""Masks, which live in scalar registers with a bit for each lane."""

from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.machine.words import WORD
from aieplug.compiler.codegen.vector import exact_floats, spelling
from aieplug.compiler.codegen.vector.expansions import expand
from aieplug.compiler.codegen.vector.expression import Lanes, operands, operation
from aieplug.compiler.codegen.vector.forms import WHOLE
from aieplug.compiler.ir import Constant, ConstantVector, Instruction, Undefined, Value
from aieplug.compiler.ir.values import splatted

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector

_RELATIONS = {"lt": ("vlt", False), "ge": ("vge", False), "gt": ("vlt", True), "le": ("vge", True)}


class Mask(NamedTuple):
    """Each register holds `width` lanes, 16 or 32, with garbage above the last."""

    width: int
    regs: list[Reg]


def without_inversion(mask: Value) -> tuple[Value, bool]:
    """A mask that is cheaper by a `not`, and whether it is the opposite of this one."""
    inputs = operands(mask)
    if operation(mask) == "xor" and inputs[1] == Constant(mask.type, 1):
        return inputs[0], True
    if isinstance(mask, Instruction) and mask.op == "icmp" and mask.predicate == "ne":
        return Lanes(inputs[0]).compare("eq", Lanes(inputs[1])).value, True
    return mask, False


class Masks:
    def __init__(self, vectors: "VectorSelector") -> None:
        self.vectors, self.sel = vectors, vectors.sel

    def _scalar(self, op: str, a: Reg | int, b: Reg | int) -> Reg:
        return self.sel.emit(op, "R", a=a, b=b)

    def words(self, value: Value, width: int) -> list[Reg]:
        lanes = value.type.lanes
        count = -(-lanes // width)
        if isinstance(value, ConstantVector):
            bits = sum(lane << index for index, lane in enumerate(value.lanes))
            return [self.sel.constant(bits >> i * width & 0xFFFFFFFF, "R") for i in range(count)]
        have, regs = self.vectors.mask(value)
        if have == width or len(set(regs)) == 1 == count or splatted(value):
            return [regs[i % len(regs)] for i in range(count)]
        if have > width:
            return [
                self._scalar("lshl", regs[i // 2], -width) if i % 2 else regs[i // 2]
                for i in range(count)
            ]
        merged = [
            self._scalar(
                "or", self.sel.emit("extend.u16", "R", a=low), self._scalar("lshl", high, have)
            )
            for low, high in zip(regs[::2], regs[1::2], strict=False)
        ]
        return merged + regs[2 * len(merged) :]

    def selectors(self, value: Value, lane_bits: int) -> list[Reg]:
        """What `vsel` takes, for each register of a vector with such lanes."""
        words = self.words(value, min(WHOLE // lane_bits, WORD))
        if lane_bits > 8:
            return words
        padded: list[Reg | None] = [*words, None]
        return [self.sel.join("L", padded[i : i + 2]) for i in range(0, len(words), 2)]

    def compute(self, value: Value) -> Mask:
        count = -(-value.type.lanes // WORD)
        if isinstance(value, Undefined):
            value = Constant(value.type, 0)
        if scalar := splatted(value):
            return Mask(WORD, [self.everywhere(scalar)] * count)
        if not isinstance(value, Instruction):
            return Mask(WORD, self.words(value, WORD))
        op, inputs = operation(value), value.operands
        if op in ("and", "or", "xor"):
            width = self.vectors.mask(inputs[0]).width
            pairs = zip(*(self.words(each, width) for each in inputs), strict=True)
            return Mask(width, [self._scalar(op, a, b) for a, b in pairs])
        if op == "icmp" and inputs[0].type.bits < 64:
            return self._compare(value.predicate, *inputs)
        if op == exact_floats.NATIVE:
            return self._results(f"{value.callee.split('.')[2]}.bf16", inputs, {})
        if op == "shufflevector" and (window := self._window(value)):
            return window
        return self.vectors.mask(self._rewritten(value))

    def _rewritten(self, value: Instruction) -> Value:
        inputs = [Lanes(each) for each in value.operands]
        match value.op:
            case "freeze":
                return inputs[0].value
            case "select":
                condition, a, b = inputs
                if not condition.value.type.lanes:
                    condition = condition.splat(value.type.lanes)
                return (condition & a | ~condition & b).value
            case "shufflevector":
                a, b = (each.resized(8) for each in inputs)
                return a.picked(value.indices, b).compare("ne", 0).value
            case "insertelement":
                return Lanes(value).resized(8).compare("ne", 0).value
        return expand(value, self.vectors.span).value

    def everywhere(self, condition: Value) -> Reg:
        if isinstance(condition, Constant):
            return self.sel.constant(-condition.bits, "R")
        return self._scalar("sub", 0, self.sel.scalar(condition))

    def _window(self, shuffle: Instruction) -> Mask | None:
        """Whole registers of a mask, which is how one piece of a wide vector gets its own."""
        source, first, lanes = shuffle.operands[0], shuffle.indices[0], shuffle.type.lanes
        inside = first >= 0 and first + lanes <= source.type.lanes
        if not inside or first % 16 or shuffle.indices != tuple(range(first, first + lanes)):
            return None
        width = 16 if first % WORD or lanes <= 16 else WORD
        return Mask(width, self.words(source, width)[first // width : -(-(first + lanes) // width)])

    def _compare(self, predicate: str, a: Value, b: Value) -> Mask:
        bits = a.type.bits
        if predicate == "ne":
            return self.vectors.mask((~Lanes(a).compare("eq", Lanes(b))).value)
        if predicate == "eq":
            forms = [self.vectors.form(each).cut("X") for each in (a, b)]
            if b != Constant(b.type, 0):
                forms[0] = [
                    self.sel.emit(f"vsub.{bits}", "X", a=x, b=y)
                    for x, y in zip(*forms, strict=True)
                ]
            kind = "L" if bits == 8 else "R"
            return self._mask([self.sel.emit(f"veqz.{bits}", kind, a=x) for x in forms[0]], a)
        name, swap = _RELATIONS[predicate[1:]]
        mnemonic, extra = spelling.adder(self.sel.isa_name, name, bits, predicate[0] == "s")
        return self._results(mnemonic, [b, a] if swap else [a, b], extra)

    def _results(self, mnemonic: str, inputs: list[Value], extra: dict[str, Any]) -> Mask:
        kind = "L" if inputs[0].type.bits == 8 else "R"
        pairs = zip(*(self.vectors.form(each).cut("X") for each in inputs), strict=True)
        regs = [self.sel.emit(mnemonic, kind, a=a, b=b, **extra) for a, b in pairs]
        return self._mask(regs, inputs[0])

    def _mask(self, regs: list[Reg], compared: Value) -> Mask:
        if compared.type.bits > 8:
            return Mask(WHOLE // compared.type.bits, regs)
        count = -(-compared.type.lanes // WORD)
        return Mask(WORD, [self.sel.part(regs[i // 2], "R", i % 2) for i in range(count)])

    def any(self, value: Value) -> Reg:
        width, regs = self.vectors.mask(value)
        if rest := value.type.lanes % width:
            regs = [*regs[:-1], self._scalar("and", regs[-1], (1 << rest) - 1)]
        together = reduce(lambda a, b: self._scalar("or", a, b), regs)
        if width < WORD:
            together = self.sel.emit("extend.u16", "R", a=together)
        return self.sel.emit("nez", "R", a=together)

    def lane(self, value: Value, index: Value) -> Reg:
        words = self.words(value, WORD)
        if isinstance(index, Constant):
            word, bit = divmod(index.bits % value.type.lanes, WORD)
            return self._scalar("and", self._scalar("lshl", words[word], -bit), 1)
        lane, chosen = self.vectors.lanes.index(index), words[0]
        for number, each in enumerate(words[1:], 1):
            chosen = self.sel.select(self._scalar("geu", lane, number * WORD), each, chosen)
        right = self._scalar("sub", 0, self._scalar("and", lane, WORD - 1))
        return self._scalar("and", self._scalar("lshl", chosen, right), 1)
