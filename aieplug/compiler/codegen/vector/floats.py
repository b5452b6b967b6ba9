"""What the float adder and multiplier do: all bfloat16 arithmetic, and float32's when it may err.

The adder rounds each term to the last place of the largest before it adds them. A bfloat16 result
never shows that, but a float32 does: see `exact_floats.py`.
"""

from typing import TYPE_CHECKING, NamedTuple

from aieplug.compiler.codegen.vector import spelling
from aieplug.compiler.codegen.vector.exact_floats import ADDER
from aieplug.compiler.codegen.vector.expression import Lanes, operands, operation
from aieplug.compiler.codegen.vector.forms import Form, Held, Narrowed
from aieplug.compiler.codegen.vector.multiplier import Addend, Multiplier, Product
from aieplug.compiler.ir import BF16, F32, Constant, Instruction, Value
from aieplug.compiler.ir.values import splatted

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector

_LOOSE = frozenset({"contract", "reassoc", "fast"})
_ONE, _MINUS_ONE = 0x3F80, 0xBF80


class _Term(NamedTuple):
    """Plus or minus one float of either type, or the product of two bfloats."""

    negate: bool
    a: Value
    b: Value | None = None


def is_loose(value: Value) -> bool:
    """Whether the kernel lets this operation be fused and rounded otherwise than IEEE 754 says."""
    return isinstance(value, Instruction) and (
        bool(value.flags & _LOOSE) or value.intrinsic == "llvm.fmuladd"
    )


class Floats:
    def __init__(self, vectors: "VectorSelector") -> None:
        self.vectors, self.sel = vectors, vectors.sel

    def widened(self, value: Value) -> Form:
        form = self.vectors.form(value)
        return form if value.type.bits == 32 else form.widened(spelling.to_float(self.sel.isa_name))

    def narrowed(self, form: Form) -> Form:
        return Narrowed(self.sel, form.bits // 2, form, spelling.to_bfloat(self.sel.isa_name))

    def floor(self, value: Value, scale: int) -> Form:
        """Bfloats times two to the power of `scale`, rounded down to i32."""
        halves = self.vectors.form(value).cut("W")
        regs = [self.sel.emit("vfloor.s32.bf16", "X", a=each, shift=scale % 64) for each in halves]
        return Held(self.sel, 2 * value.type.total_bits, "X", regs)

    def arithmetic(self, instruction: Instruction) -> Form | None:
        """None if the hardware would not round it correctly."""
        short = instruction.type.bits == 16
        product = instruction.op == "fmul" and all(map(self._as_bfloat, instruction.operands))
        if not (short or product or is_loose(instruction) or ADDER in instruction.flags):
            return None
        total = self._evaluate(self._terms(instruction, False), instruction.type.lanes)
        return self.narrowed(total) if short else total

    def _as_bfloat(self, value: Value) -> Value | None:
        """The same numbers as bfloats, if they are known to fit."""
        if value.type.bits == 16:
            return value
        if isinstance(value, Constant):
            return None if value.bits & 0xFFFF else Lanes(value).part(16, 1).view(BF16).value
        if operation(value) == "fpext":
            return operands(value)[0]
        source = splatted(value) or value
        op, inputs = operation(source), operands(source)
        whole = op in ("sitofp", "uitofp")
        small = whole and max(map(abs, self.vectors.span(inputs[0], op == "sitofp"))) <= 256
        return Lanes(value).cast("fptrunc", BF16).value if small or op == "fpext" else None

    def _terms(self, instruction: Instruction, negate: bool) -> list[_Term]:
        a, b, *addend = instruction.operands
        fuses = is_loose(instruction)
        if instruction.op in ("fadd", "fsub"):
            minus = negate != (instruction.op == "fsub")
            return self._inner(a, negate, fuses) + self._inner(b, minus, fuses)
        # Pieces this far down would not show in a float32.
        products = [
            _Term(negate, x, y)
            for i, x in enumerate(self._pieces(a))
            for j, y in enumerate(self._pieces(b))
            if i + j < 3
        ]
        return [term for each in addend for term in self._inner(each, negate, fuses)] + products

    def _inner(self, value: Value, negate: bool, fuses: bool) -> list[_Term]:
        op = operation(value)
        if fuses and op in ("fadd", "fsub", "fmul", "llvm.fmuladd") and self.vectors.absorbs(value):
            assert isinstance(value, Instruction)
            exact = op == "fmul" and value.type.bits == 32
            if is_loose(value) or (exact and all(map(self._as_bfloat, value.operands))):
                return self._terms(value, negate)
        return [_Term(negate, operands(value)[0] if op == "fpext" else value)]

    def _pieces(self, value: Value) -> list[Value]:
        """Bfloats whose sum is the value, largest first."""
        if whole := self._as_bfloat(value):
            return [whole]
        pieces, rest = [], Lanes(value)
        for _ in range(3):
            pieces.append(rest.cast("fptrunc", BF16))
            rest = rest.apply("fsub", pieces[-1].cast("fpext", F32), ADDER)
        return [piece.value for piece in pieces]

    def _evaluate(self, terms: list[_Term], lanes: int) -> Form:
        wide = [term for term in terms if term.a.type.bits == 32]
        short = [term for term in terms if term.a.type.bits == 16]
        # Multiplying by one leaves the accumulators' one read port to the store. AIE2 does two
        # such terms at once; a term left over starts the sum instead.
        lone = [term for term in short if term.b is None and not term.negate]
        lone.sort(key=lambda term: not self.vectors.is_invariant(term.a))
        if lone and not wide:
            paired = self.sel.isa_name == "aie2" and len(short) % 2 == 0
            if not paired:
                short.remove(lone[0])
                wide.append(lone[0])
        addends = [Addend(self.widened(term.a), term.negate) for term in wide]
        multiplier = Multiplier(self.sel, F32.vector(lanes), self.vectors.is_roomy())
        return multiplier.sum([*map(self._product, short)], addends)

    def _product(self, term: _Term) -> Product:
        negate, a, b = term
        if b is None:
            negate, b = False, Constant(a.type, _MINUS_ONE if negate else _ONE)
        return Product(self.vectors.form(a), self.vectors.form(b), 16, negate)
