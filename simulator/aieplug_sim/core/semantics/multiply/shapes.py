"""Picks the elements that a multiply's shape brings together."""

import itertools
from collections.abc import Sequence

from aieplug.arch import shapes
from aieplug.errors import NotModelled
from aieplug_sim.jit import Value, boolean, concatenate, constant, integer, u8, u16, u32, where

_GROUP_ROWS = 4
# For the two stored elements of a group of four rows: the row that each stands for, under which
# masks. A mask with more than two bits set selects nothing.
_KEPT_ROWS = (
    {0: (0b0001, 0b0011, 0b0101, 0b1001), 1: (0b0010, 0b0110, 0b1010), 2: (0b1100,)},
    {1: (0b0011,), 2: (0b0100, 0b0101, 0b0110), 3: (0b1000, 0b1001, 0b1010, 0b1100)},
)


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

    def factors(self, a: Value, b: Value, sparsity: Value | None) -> list[tuple[Value, Value]]:
        """Term by term, the element of `a` and the element of `b` for each lane."""
        picks = [self.picks([term]) for term in range(self.layout.terms)]
        return [
            (a[from_a] if sparsity is None else self._facing(a, from_a, sparsity, term), b[from_b])
            for term, (from_a, from_b) in enumerate(picks)
        ]

    def picks(self, terms: Sequence[int]) -> tuple[list[int], list[int]]:
        """The elements of A and of B that these terms use, lane after lane."""
        pairs = [
            self.layout.pick(lane, term) for lane in range(self.layout.lanes) for term in terms
        ]
        return [a for a, _ in pairs], [b for _, b in pairs]

    def _facing(self, a: Value, firsts: list[int], sparsity: Value, term: int) -> Value:
        """The elements of A that face the non-zero elements of B; zero where there is none."""
        masks = _group_masks(sparsity, self.b_bits).astype(u32)
        groups = [self._group(lane, term // 2) for lane in range(self.layout.lanes)]
        mask_bits = (1 << masks)[groups]
        facing = constant(a.function, a.type * len(groups), 0)
        for row in _KEPT_ROWS[term % 2]:
            element = a[[first + row for first in firsts]]
            facing = where(_stands_for(mask_bits, term % 2, row), element, facing)
        return facing

    def _group(self, lane: int, depth: int) -> int:
        """Groups of four rows are numbered down each column of B in turn."""
        return lane % self.layout.sparse_columns * self.layout.terms // 2 + depth

    def densified(self, b: Value, sparsity: Value) -> tuple["Shape", Value]:
        """A sparse B with its zeros put back, and the shape that multiplies by that."""
        lanes, terms, pick, columns = self.layout
        places = list(itertools.product(range(columns), range(terms // 2)))
        mask_bits = 1 << _group_masks(sparsity, self.b_bits)[: len(places)].astype(u16)
        rows = [constant(b.function, b.type * len(places), 0)] * _GROUP_ROWS
        for slot, candidates in enumerate(_KEPT_ROWS):
            stored = b[[pick(column, 2 * depth + slot)[1] for column, depth in places]]
            for row in candidates:
                rows[row] = where(_stands_for(mask_bits, slot, row), stored, rows[row])

        def dense_pick(lane: int, term: int) -> tuple[int, int]:
            depth, row = divmod(term, _GROUP_ROWS)
            return pick(lane, 2 * depth)[0] + row, row * len(places) + self._group(lane, depth)

        layout = shapes.Layout(lanes, 2 * terms, dense_pick)
        return Shape(self.a_bits, self.b_bits, layout), concatenate(rows)


def _stands_for(mask_bits: Value, slot: int, row: int) -> Value:
    """Whether a group's first or second stored element is that row's, given `1 << mask`."""
    return mask_bits & sum(1 << mask for mask in _KEPT_ROWS[slot][row]) != 0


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
