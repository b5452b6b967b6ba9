"""Picks the elements that a multiply's shape brings together."""

from collections.abc import Iterator, Sequence

from aieplug.arch import shapes
from aieplug.errors import NotModelled
from aieplug_sim.jit import Value, boolean, concatenate, constant, integer, u8, u16, u32, where


class Shape(shapes.Shape):
    def padded(self, a: Value, b: Value) -> tuple[Value, Value]:
        """Elements of A and B, with zeros past the end of a register too narrow for the shape."""
        from_a, from_b = self.picks(range(self.layout.terms))
        return padded(a, max(from_a)), padded(b, max(from_b))

    def with_signs(self, products: list[Value], mask: int) -> list[Value]:
        """Negate the lanes of each term's products that the negation mask names."""
        signed = []
        for term, product in enumerate(products):
            governing = [self.negators(lane, term) for lane in range(self.layout.lanes)]
            if any(mask & bits not in (0, bits) for bits in governing):
                raise NotModelled(f"negation mask {mask:#04x} is not known for this shape")
            lanes = [mask & bits != 0 for bits in governing]
            negated = constant(product.function, boolean * len(lanes), lanes)
            signed.append(where(negated, -product, product) if any(lanes) else product)
        return signed

    def factors(self, a: Value, b: Value, sparsity: Value | None) -> Iterator[tuple[Value, Value]]:
        """Term by term, the element of `a` and the element of `b` for each lane."""
        for term in range(self.layout.terms):
            from_a, from_b = self.picks([term])
            if sparsity is None:
                yield a[from_a], b[from_b]
            else:
                yield self._kept(a, from_a, sparsity, term), b[from_b]

    def picks(self, terms: Sequence[int]) -> tuple[list[int], list[int]]:
        """The elements of A and of B that these terms use, lane after lane."""
        pairs = [
            self.layout.pick(lane, term) for lane in range(self.layout.lanes) for term in terms
        ]
        return [a for a, _ in pairs], [b for _, b in pairs]

    def _kept(self, a: Value, groups: list[int], sparsity: Value, term: int) -> Value:
        """The elements of A that face the non-zero elements of B; zero where there is none."""
        lanes, terms, _, columns = self.layout
        down_columns = [(lane % columns * terms + term) // 2 for lane in range(lanes)]
        pattern = _group_masks(sparsity, self.b_bits)[down_columns]
        kept = constant(a.function, a.type * lanes, 0)
        for row, patterns in _KEPT_ROWS[term % 2].items():
            chosen = (pattern.like(sum(1 << each for each in patterns)) >> pattern & 1) != 0
            kept = where(chosen, a[[group + row for group in groups]], kept)
        return kept


def padded(elements: Value, last: int) -> Value:
    return elements if last < len(elements) else concatenate([elements, elements.like(0)])


def _group_masks(sparsity: Value, element_bits: int) -> Value:
    """From a bit for each byte of B, a lane of four bits for each group of four elements."""
    if element_bits == 8:
        return nibbles(sparsity, signed=False)
    bits = sparsity.view(u8).astype(u16)
    bits = (bits | bits >> 1) & 0x55
    bits = (bits | bits >> 1) & 0x33
    return (bits | bits >> 2) & 0x0F


def nibbles(register: Value, *, signed: bool) -> Value:
    """Four-bit elements in 16-bit lanes, since no host has narrower ones to offer."""
    pairs = register.view(u8).astype(u32)
    return (pairs << 12 | pairs << 24).view(integer(16, signed)) >> 12


# For the two stored elements of a group of four rows: the row that each stands for, under which
# masks. A mask with more than two bits set selects nothing.
_KEPT_ROWS = (
    {0: (0b0001, 0b0011, 0b0101, 0b1001), 1: (0b0010, 0b0110, 0b1010), 2: (0b1100,)},
    {1: (0b0011,), 2: (0b0100, 0b0101, 0b0110), 3: (0b1000, 0b1001, 0b1010, 0b1100)},
)
