"""The vector adder's operations, and moves between scalars and lanes."""

from typing import TYPE_CHECKING, Any

from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.vector import exact_floats, spelling
from aieplug.compiler.codegen.vector.expression import Lanes, operands, operation
from aieplug.compiler.codegen.vector.forms import HALF, WHOLE, Form, Held, Loaded, Pushed, count
from aieplug.compiler.codegen.vector.masks import without_inversion
from aieplug.compiler.ir import Constant, ConstantVector, Instruction, Type, Undefined, Value
from aieplug.compiler.ir.ranges import Range

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector

_BY_SIGN = {
    "llvm.smax": ("vmax_lt", True),
    "llvm.umax": ("vmax_lt", False),
    "llvm.smin": ("vmin_ge", True),
    "llvm.umin": ("vmin_ge", False),
    "llvm.usub": ("vmaxdiff_lt", False),
    "llvm.abs": ("vabs_gtz", True),
}


class LaneOperations:
    def __init__(self, vectors: "VectorSelector") -> None:
        self.vectors, self.sel = vectors, vectors.sel

    def _held(self, type: Type, regs: list[Reg]) -> Held:
        return Held(self.sel, type.total_bits, "X", regs)

    def _each(
        self, mnemonic: str, inputs: list[Value], sel: list[Reg] | None = None, **extra: Any
    ) -> Held:
        columns = dict(zip("ab", (self.vectors.form(x).cut("X") for x in inputs), strict=False))
        columns |= {"sel": sel} if sel else {}
        rows = zip(*columns.values(), strict=True)
        given = (extra | dict(zip(columns, row, strict=True)) for row in rows)
        regs = [self.sel.emit(mnemonic, "X", **each) for each in given]
        return self._held(inputs[0].type, regs)

    def arithmetic(self, instruction: Instruction) -> Form | None:
        """None if no one instruction does it."""
        op, inputs, bits = operation(instruction), instruction.operands, instruction.type.bits
        if op in ("and", "or"):
            return self._each(f"vb{op}", inputs)
        if op == "xor" and inputs[1] == Constant(instruction.type, -1):
            return self._each("vbneg_ltz.s32", inputs[:1])
        if bits == 64:
            return None
        if op == "xor" and inputs[1] == Constant(instruction.type, 1 << bits - 1):
            op = "add"
        if op in ("add", "sub"):
            return self._each(f"v{op}.{bits}", inputs)
        if op == exact_floats.NATIVE:
            return self._each(f"{instruction.callee.split('.')[2]}.bf16", inputs)
        if op in _BY_SIGN:
            name, signed = _BY_SIGN[op]
            mnemonic, extra = spelling.adder(self.sel.isa_name, name, bits, signed)
            return self._each(mnemonic, inputs[:1] if op == "llvm.abs" else inputs, **extra)
        return None

    def select(self, instruction: Instruction) -> Form | None:
        (condition, yes, no), type = instruction.operands, instruction.type
        masks = self.vectors.masks
        if not condition.type.lanes:
            selectors = [masks.everywhere(condition)] * count(type.total_bits, "X")
            return self._each("vsel.32", [no, yes], selectors)
        if type.bits == 64:
            return None
        if extreme := exact_floats.as_extreme(condition, yes, no):
            return self.vectors.form(extreme.value)
        condition, inverted = without_inversion(condition)
        if inverted:
            yes, no = no, yes
        selectors, zero = masks.selectors(condition, type.bits), Constant(type, 0)
        if operation(yes) == "sub" and operands(yes) == [zero, no]:
            return self._each(f"vaddsub.{type.bits}", [zero, no], selectors)
        return self._each(f"vsel.{type.bits}", [no, yes], selectors)

    def _scalar(self, value: Value) -> Reg:
        if value.type.bits == 64:
            return self.sel.join("L", self.sel.words(value))
        return self.sel.scalar(value)

    def index(self, value: Value) -> Reg:
        return (
            self.sel.words(value)[0] if value.type.bits == 64 else self.sel.extended(value, False)
        )

    def broadcast(self, scalar: Value, type: Type) -> Form:
        if isinstance(scalar, Constant) and (type.bits < 64 or not scalar.bits):
            # As a word, so that constants with the same bits share a register.
            word = sum(scalar.bits << place for place in range(0, 32, type.bits))
            reg = self.sel.emit("vbcst.32", "X", a=Constant(Type("int", 32), word).signed)
        else:
            reg = self.sel.emit(f"vbcst.{type.bits}", "X", a=self._scalar(scalar))
        return self._held(type, [reg] * count(type.total_bits, "X"))

    def literal(self, constant: ConstantVector) -> Form:
        size, step = constant.type.bits // 8, HALF if self.sel.isa_name == "aie2" else WHOLE
        data = b"".join(lane.to_bytes(size, "little") for lane in constant.lanes)
        pointer = self.sel.literal(data + bytes(-len(data) % (WHOLE // 8)))
        return Loaded(self.sel, constant.type.total_bits, pointer, step).held()

    def undefined(self, type: Type) -> Form:
        return self._held(type, [self.sel.undefined("X")] * count(type.total_bits, "X"))

    def extract(self, extraction: Instruction) -> list[Reg]:
        """A lane, as one word or two, extended as its users would."""
        vector, index = extraction.operands
        signed = all(user.op != "zext" for user in self.sel.users.get(extraction, ()))
        sel, bits = self.sel, vector.type.bits
        regs, each = self.vectors.form(vector).cut("X"), WHOLE // bits
        lane: Reg | int
        if isinstance(index, Constant):
            number, lane = divmod(index.bits % vector.type.lanes, each)
            source = regs[number]
        else:
            whole, source = self.index(index), regs[0]
            for number, reg in enumerate(regs[1:], 1):
                beyond = sel.emit("sub", "R", a=0, b=sel.emit("geu", "R", a=whole, b=number * each))
                source = sel.emit("vsel.32", "X", a=source, b=reg, sel=beyond)
            lane = sel.emit("and", "R", a=whole, b=each - 1)
        mnemonic, extra = spelling.adder(sel.isa_name, "vextract", bits, signed)
        result = sel.emit(mnemonic, "L" if bits == 64 else "R", a=source, index=lane, **extra)
        if bits == 64:
            return [sel.part(result, "R", i) for i in (0, 1)]
        return [sel.within(result, *Range.of_type(bits, signed or bits == 32))]

    def insert(self, vector: Value, scalar: Value, index: Value) -> Form:
        """`vector` has bytes where `scalar` is a bit."""
        sel, type = self.sel, vector.type
        mnemonic, each, value = f"vinsert.{type.bits}", WHOLE // type.bits, self._scalar(scalar)
        empty = Pushed(sel, type.total_bits, type.bits)
        form = empty if isinstance(vector, Undefined) else self.vectors.form(vector)
        if isinstance(form, Pushed) and index == Constant(index.type, form.lanes):
            return form.push(value)
        regs = self.vectors.form(vector).cut("X")
        if isinstance(index, Constant):
            number, lane = divmod(index.bits % type.lanes, each)
            regs[number] = sel.emit(mnemonic, "X", a=regs[number], index=lane, b=value)
            return self._held(type, regs)
        whole = self.index(index)
        within = sel.emit("and", "R", a=whole, b=each - 1)
        for number, reg in enumerate(regs):
            regs[number] = sel.emit(mnemonic, "X", a=reg, index=within, b=value)
            if len(regs) > 1:
                here = sel.emit(
                    "eq", "R", a=sel.emit("and", "R", a=whole, b=-each), b=number * each
                )
                chosen = sel.emit("sub", "R", a=0, b=here)
                regs[number] = sel.emit("vsel.32", "X", a=reg, b=regs[number], sel=chosen)
        return self._held(type, regs)

    def inserted_bytes(self, insertion: Value) -> Form:
        """A mask that is built lane by lane, as bytes of 0 and 1."""
        mask, scalar, index = operands(insertion)
        wider = Lanes(mask).resized(8).value
        return self.insert(
            Undefined(wider.type) if isinstance(mask, Undefined) else wider, scalar, index
        )
