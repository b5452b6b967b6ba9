"""Sequential loads and stores, at any alignment."""

from typing import TYPE_CHECKING

from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.vector import spelling
from aieplug.compiler.codegen.vector.expression import operands, operation
from aieplug.compiler.codegen.vector.forms import HALF, VECTORS, WHOLE, Form, Held, Loaded, count
from aieplug.compiler.ir import I8, Constant, ConstantVector, Instruction, Value

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector

_QUARTER = 16  # bytes of the shortest vector store
_REGISTER = WHOLE // 8


class Memory:
    def __init__(self, vectors: "VectorSelector") -> None:
        self.vectors, self.sel = vectors, vectors.sel
        self.line = (HALF if self.sel.isa_name == "aie2" else WHOLE) // 8  # the widest access

    def _is_aligned(self, access: Instruction, size: int) -> bool:
        return access.align >= size or self.sel.misalignment(access.operands[-1], size) == 0

    def _step(self, access: Instruction, bits: int) -> int | None:
        """The bits of each piece of an aligned access."""
        whole = 8 * self.line == WHOLE and bits % WHOLE == 0
        if whole and self._is_aligned(access, WHOLE // 8):
            return WHOLE
        return HALF if self._is_aligned(access, HALF // 8) else None

    def load(self, load: Instruction) -> Form:
        (pointer,), bits, sel = load.operands, load.type.total_bits, self.sel
        if step := self._step(load, bits):
            return Loaded(sel, bits, pointer, step)
        # The hardware ignores the low bits of an address, so this reads the lines around it.
        lines = Loaded(sel, bits + 8 * self.line, pointer, 8 * self.line).cut("X")
        skew = self._skew(pointer)
        regs = [
            sel.emit("vshift", "X", a=lines[i], b=lines[min(i + 1, len(lines) - 1)], shift=skew)
            for i in range(count(bits, "X"))
        ]
        return Held(sel, bits, "X", regs)

    def _skew(self, pointer: Value) -> Reg:
        """How far into a line a pointer is. Leaving out whole lines often makes that invariant."""
        known = self.sel.misalignment(pointer, self.line)
        if known is not None:
            return self.sel.constant(known, "R")
        return self.sel.emit("and", "R", a=self._modulo(pointer, self.line), b=self.line - 1)

    def _modulo(self, value: Value, modulus: int) -> Reg | int:
        """A number that differs from the value by a multiple of the modulus, a power of two."""
        op, inputs = operation(value), operands(value)
        if isinstance(value, Constant) or modulus == 1:
            return value.bits % modulus if isinstance(value, Constant) else 0
        is_disjoint = isinstance(value, Instruction) and "disjoint" in value.flags
        if op in ("ptradd", "add", "sub") or is_disjoint:
            a, b = (self._modulo(each, modulus) for each in inputs)
            return self.sel.subtract(a, b) if op == "sub" else self.sel.add(a, b)
        if op in ("shl", "mul") and isinstance(inputs[1], Constant):
            factor = (1 << inputs[1].bits % 32 if op == "shl" else inputs[1].bits) % modulus
            rest = self._modulo(inputs[0], modulus // (factor & -factor or modulus))
            return self.sel.multiply(rest, factor)
        if op == "phi" and len(inputs) == 2:
            for start, following in (inputs, inputs[::-1]):
                base, step = [*operands(following), None, None][:2]
                steps = operation(following) in ("add", "ptradd") and base is value
                if steps and isinstance(step, Constant) and step.bits % modulus == 0:
                    return self._modulo(start, modulus)
        return self.sel.scalar(value)

    def store(self, store: Instruction) -> None:
        (value, pointer), sel = store.operands, self.sel
        form, size = self.vectors.form(value), value.type.size
        step = self._step(store, form.bits)
        if step and form.bits % step == 0:
            form.store(pointer, step)
        elif size % _QUARTER == 0 and self._is_aligned(store, _QUARTER):
            regs = form.cut("X")
            for offset in range(0, size, _QUARTER):
                reg, skip = regs[offset // _REGISTER], offset % _REGISTER
                if skip % (HALF // 8):
                    reg = sel.emit("vshift", "X", a=reg, b=reg, shift=_QUARTER)
                piece = sel.part(reg, "W", skip * 8 // HALF)
                sel.store("vst.128", piece, pointer, _QUARTER, offset=offset)
        else:
            for index, piece in enumerate(form.cut(VECTORS[8 * self.line])):
                offset = index * self.line
                self._merge(piece, pointer, offset, min(self.line, size - offset))

    def _merge(self, piece: Reg, pointer: Value, offset: int, size: int) -> None:
        """Write at most a line's worth of bytes into the two lines that hold its ends."""
        sel, line = self.sel, self.line
        kind, skew = VECTORS[8 * line], self._skew(pointer)
        data = piece if kind == "X" else sel.join("X", [piece, piece])
        data = sel.emit("vshift", "X", a=data, b=data, shift=sel.emit("sub", "R", a=line, b=skew))
        places = ConstantVector(I8.vector(_REGISTER), tuple(range(_REGISTER)))
        less, extra = spelling.adder(sel.isa_name, "vlt", 8, False)
        for end in (0, size - 1):
            # From the first byte to the start of the line that holds this one.
            within = sel.emit("and", "R", a=sel.emit("add", "R", a=skew, b=end), b=line - 1)
            start = sel.emit("sub", "R", a=end, b=within)
            [numbered] = self.vectors.form(places).cut("X")
            sources = sel.emit("vadd.8", "X", a=numbered, b=sel.emit("vbcst.8", "X", a=start))
            inside = sel.emit(less, "L", a=sources, b=sel.emit("vbcst.8", "X", a=size), **extra)
            place = sel.offset_pointer(pointer, start)
            old = sel.load("vlda|vldb", kind, place, line, offset=offset)
            old = Held(sel, 8 * line, kind, [old]).cut("X")[0]
            new = Held(sel, 8 * line, "X", [sel.emit("vsel.8", "X", a=old, b=data, sel=inside)])
            sel.store("vst", new.cut(kind)[0], place, line, offset=offset)
