"""Integer arithmetic in the accumulators: a tree of sums and products is evaluated in one go."""

from typing import TYPE_CHECKING, NamedTuple

from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.vector import spelling
from aieplug.compiler.codegen.vector.expression import Lanes, operands, operation
from aieplug.compiler.codegen.vector.filters import Filters
from aieplug.compiler.codegen.vector.forms import Form
from aieplug.compiler.codegen.vector.multiplier import Addend, Multiplier, Product
from aieplug.compiler.codegen.vector.shuffles import is_unzipped
from aieplug.compiler.ir import Constant, Value, integer
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.ir.values import splatted

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector

_DIGIT = 16  # the widest factor of a lane-by-lane multiply


class Factor(NamedTuple):
    value: Value
    signed: bool

    @property
    def bits(self) -> int:
        return self.value.type.bits

    def resized(self, bits: int) -> "Factor":
        return Factor(Lanes(self.value).resized(bits, self.signed).value, self.signed)


class Term(NamedTuple):
    """Plus or minus `a * b`, or without `b`, `a << shift`."""

    negate: bool
    a: Factor
    b: Factor | None = None
    shift: int = 0

    @property
    def is_constant(self) -> bool:
        return self.b is None and isinstance(self.a.value, Constant)


def is_extension(value: Value) -> bool:
    return operation(value) in ("sext", "zext") and operands(value)[0].type.bits > 1


def _constant_shift(value: Value) -> int | None:
    amount = operands(value)[1] if operation(value) == "shl" else None
    return amount.bits % value.type.bits if isinstance(amount, Constant) else None


class Sums:
    def __init__(self, vectors: "VectorSelector") -> None:
        self.vectors, self.sel, self.span = vectors, vectors.sel, vectors.span
        self._worthwhile: dict[Value, bool] = {}
        # Each partial sum of a long chain has all the terms of the one before.
        self._terms: dict[tuple[Value, bool, bool], list[Term]] = {}
        self._products: dict[tuple[bool, Factor, Factor, int], list[Product]] = {}

    def forget(self) -> None:
        """What was found in one block need not hold in the next."""
        self._terms.clear()
        self._products.clear()

    def worthwhile(self, value: Value) -> bool:
        """Whether a value is better computed in an accumulator than by the vector adder."""
        if value not in self._worthwhile:
            if operation(value) in ("add", "sub") and value.type.bits < 64:
                found = any(self._arrives_in_accumulator(each, value) for each in operands(value))
                found |= self._joins_fields(value)
            else:
                found = operation(value) in ("add", "sub", "mul")
                found |= _constant_shift(value) is not None
            self._worthwhile[value] = found
        return self._worthwhile[value]

    def _joins_fields(self, value: Value) -> bool:
        """Whether shuffles make both operands. On AIE2P their slot is scarcer than the loads'."""
        suits = self.sel.isa_name == "aie2p" and value.type.bits == 32
        return (
            suits and all(map(is_unzipped, operands(value))) and self.vectors.is_only_stored(value)
        )

    def _arrives_in_accumulator(self, value: Value, user: Value | None = None) -> bool:
        if self.vectors.is_invariant(value, user):
            return False
        if is_extension(value):
            return True
        if self._is_wide_shift(value):
            return False
        return self.worthwhile(value) and (value.type.bits > 16 or self.vectors.absorbs(value))

    def factor(self, value: Value, signed: bool) -> Factor:
        """The value before it was extended. `signed` says how to read it if it was not."""
        if not is_extension(value):
            return Factor(value, signed)
        return self._source(operands(value)[0], operation(value) == "sext")

    def _source(self, value: Value, signed: bool) -> Factor:
        """As `factor`, but keeping the number itself and not only its bits."""
        if operation(value) == "sext" and not signed:
            return Factor(value, signed)
        return self.factor(value, signed)

    def _narrowest(self, factor: Factor, least: int) -> Factor:
        span = self.span(*factor)
        for bits in (8, 16, 32):
            if least <= bits < factor.bits and span.fits(bits, span.low < 0):
                return Factor(factor.value, span.low < 0).resized(bits)
        return factor

    def terms(self, value: Value, signed: bool, negate: bool = False) -> list[Term]:
        """Terms whose sum has the value's bits as its lowest."""
        if (key := (value, signed, negate)) not in self._terms:
            self._terms[key] = self._find_terms(*key)
        return self._terms[key]

    def _find_terms(self, value: Value, signed: bool, negate: bool) -> list[Term]:
        op, inputs = operation(value), operands(value)
        if not self.worthwhile(value):
            return [self._leaf(value, signed, negate)]
        if op == "mul":
            return [Term(negate, self.factor(inputs[0], signed), self.factor(inputs[1], signed))]
        if op == "shl":
            return [Term(negate, self.factor(inputs[0], signed), None, _constant_shift(value) or 0)]
        minus = negate != (op == "sub")
        return self._inner(inputs[0], signed, negate) + self._inner(inputs[1], signed, minus)

    def _inner(self, value: Value, signed: bool, negate: bool) -> list[Term]:
        if not self.vectors.absorbs(value):
            return [self._leaf(value, signed, negate)]
        if is_extension(value):
            source = self.factor(value, signed)
            terms = self._exact_terms(source) if self.vectors.absorbs(source.value) else None
            return [
                term._replace(negate=term.negate != negate)
                for term in terms or [Term(False, source)]
            ]
        if value.type.bits == 32 and self._is_wide_shift(value):
            return [self._leaf(value, signed, negate)]
        return self.terms(value, signed, negate)

    def _is_wide_shift(self, value: Value) -> bool:
        """Whether it shifts more than a digit, which vups and vsrs do better than a multiply."""
        return (
            _constant_shift(value) is not None and self.factor(operands(value)[0], True).bits > 16
        )

    def _leaf(self, value: Value, signed: bool, negate: bool) -> Term:
        return Term(negate, self.factor(value, signed or isinstance(value, Constant)))

    def _exact_terms(self, source: Factor) -> list[Term]:
        """Terms whose sum is the number itself."""
        terms = self.terms(*source)
        return (
            terms if self._total(terms).fits(source.bits, source.signed) else [Term(False, source)]
        )

    def constant(self, value: Value) -> int:
        """The sum of a value's constant terms."""
        return self._total([term for term in self.terms(value, True) if term.is_constant]).low

    def reach(self, value: Value) -> Range:
        """The range of the sum that `low_bits` computes."""
        return self._total(self.terms(value, True))

    def _total(self, terms: list[Term]) -> Range:
        total = Range(0, 0)
        for negate, a, b, shift in terms:
            span = self.span(*a).times(self.span(*b)) if b else self.span(*a).scaled(1 << shift)
            total = total.plus(span.scaled(-1 if negate else 1))
        return total

    def low_bits(self, value: Value, width: int) -> Form:
        """Accumulator lanes of this width whose low bits are the value's."""
        return self._evaluate(self.terms(value, True), value.type.lanes, width)

    def exact(self, value: Value, signed: bool, width: int) -> Form:
        """Accumulator lanes that hold the value itself, which must fit them."""
        if width <= value.type.bits and not is_extension(value):
            return self.low_bits(value, width)
        return self._evaluate(
            self._exact_terms(self._source(value, signed)), value.type.lanes, width
        )

    def _evaluate(self, terms: list[Term], lanes: int, width: int) -> Form:
        constant, products = self._total([term for term in terms if term.is_constant]).low, []
        addends: list[Addend] = []
        varying = sorted((term for term in terms if not term.is_constant), key=self._arrival)
        if width == 32:
            filtered, varying = Filters(self.vectors).take(varying, lanes)
            addends += [Addend(filtered)] if filtered else []
        # The first addend starts the sum for nothing, so those that must be addends go first.
        for term in sorted(varying, key=lambda each: not self._must_be_added(each)):
            negate, a, b, shift = term
            starts = not (addends or negate or constant)
            liftable = a.bits < width or not shift
            if b is None and liftable and (starts or self._must_be_added(term)):
                addends.append(Addend(self.lifted(a, width, shift), negate))
            else:
                b = b or Factor(Constant(integer(64, lanes), 1 << shift), False)
                if (key := (negate, a, b, width)) not in self._products:
                    self._products[key] = self._find_products(*key)
                products += self._products[key]
        if constant or not (products or addends):
            addends.append(Addend(self.vectors.form(Constant(integer(width, lanes), constant))))
        return Multiplier(self.sel, integer(width, lanes)).sum(products, addends)

    def _arrival(self, term: Term) -> int:
        """Adding terms in the order that they are made frees their registers soonest."""
        factors = (each.value for each in (term.a, term.b) if each and not splatted(each.value))
        return max((self.vectors.turns.get(each, 0) for each in factors), default=0)

    def _must_be_added(self, term: Term) -> bool:
        return term.b is None and (term.a.bits > _DIGIT or term.shift >= _DIGIT)

    def lifted(self, factor: Factor, width: int, shift: int | Reg = 0) -> Form:
        """A value shifted left into accumulator lanes. One as wide as they are takes no shift."""
        if factor.bits >= width:
            return self.vectors.form(factor.resized(width).value)
        if factor.bits * 4 < width:
            factor = factor.resized(16)
        conversion = spelling.upshift(self.sel.isa_name, factor.bits, factor.signed, width, shift)
        return self.vectors.form(factor.value).widened(conversion)

    def _find_products(self, negate: bool, a: Factor, b: Factor, width: int) -> list[Product]:
        if self.vectors.is_invariant(a.value):
            a, b = b, a
        bytes_ = [self._narrowest(each, 8) for each in (a, b)]
        # Narrowing a varying factor costs a shuffle, which a 16-bit multiply does without.
        if width == 32 and a.bits == 8 and bytes_[1].bits == 8:
            a_digits, b_digits = bytes_[:1], bytes_[1:]
        else:
            a_digits, b_digits = self._digits(a), self._digits(b)
        pairs = [
            (i + j, x, y)
            for i, x in enumerate(a_digits)
            for j, y in enumerate(b_digits)
            if (i + j) * _DIGIT < width
        ]
        # Each level needs an instruction to shift the sum, even if its digit is zero.
        useful = [pair for pair in pairs if self.span(*pair[2]) != (0, 0)]
        levels = {level for level, _, _ in useful}
        useful += {pair[0]: pair for pair in pairs if pair[0] not in levels}.values()
        form, invariant = self.vectors.form, self.vectors.is_invariant(b.value)
        return [
            Product(
                form(x.value), form(y.value), x.bits, negate, level, x.signed, y.signed, invariant
            )
            for level, x, y in useful
        ]

    def _digits(self, factor: Factor) -> list[Factor]:
        """Sixteen bits at a time, lowest first. Only the highest has a sign."""
        span = self.span(*factor)
        signed = span.low < 0
        if factor.bits <= _DIGIT:
            return [factor.resized(_DIGIT)]
        count = next(n for n in range(1, 5) if span.fits(n * _DIGIT, signed))
        if count == 1 and splatted(factor.value):  # one broadcast, which a crowded loop can repeat
            return [Factor(factor.value, signed).resized(_DIGIT)]
        return [
            Factor(Lanes(factor.value).part(_DIGIT, index).value, signed and index == count - 1)
            for index in range(count)
        ]
