"""The conditions under which a block runs."""

from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.ir.folding import TRUE, FoldingBuilder
from aieplug.compiler.packetizer.vectors.lanes import Mask


class Predicate(NamedTuple):
    """Uniform branches decide whether a block is entered, and divergent ones for which lanes."""

    entered: ir.Value
    mask: Mask


class Masks:
    def __init__(self, builder: FoldingBuilder, lanes: int) -> None:
        self.builder = builder
        self.type = ir.I1.vector(lanes)
        self.occupied: list[Mask] = [None]  # known, at this point, to have an active lane
        self._halves: dict[frozenset[Mask], Mask] = {}

    def has_lanes(self, mask: Mask) -> bool:
        return mask in self.occupied

    def any(self, mask: Mask) -> ir.Value:
        return self.builder.any(mask) if mask and not self.has_lanes(mask) else TRUE

    def split(self, predicate: Predicate, condition: ir.Value) -> list[Predicate]:
        """The predicates of a branch's two edges."""
        builder, (entered, mask) = self.builder, predicate
        sides = [condition, builder.apply("xor", condition, 1)]
        if not condition.type.lanes:
            return [Predicate(builder.apply("and", entered, side), mask) for side in sides]
        halves = [builder.apply("and", mask, side) if mask else side for side in sides]
        self._halves[frozenset(halves)] = mask
        return [Predicate(entered, half) for half in halves]

    def either(self, a: Mask, b: Mask) -> Mask:
        if frozenset((a, b)) in self._halves:
            return self._halves[frozenset((a, b))]
        return self.builder.apply("or", a, b) if a and b else None

    def active(self, predicate: Predicate) -> ir.Value:
        """The lanes that run, as one mask."""
        mask = predicate.mask or ir.Constant(self.type, 1)
        return self.builder.folded(self.builder.select(predicate.entered, mask, 0))

    def join(self, edges: list[Predicate]) -> Predicate:
        result, *others = edges
        for other in others:
            entered = self.builder.apply("or", result.entered, other.entered)
            if other.mask == result.mask:
                mask = result.mask
            elif other.entered == result.entered:
                mask = self.either(result.mask, other.mask)
            else:
                mask = self.either(self.active(result), self.active(other))
            result = Predicate(entered, mask)
        return result

    def choose(self, predicate: Predicate, value: ir.Value, otherwise: ir.Value) -> ir.Value:
        builder = self.builder
        if predicate.mask and value.type.lanes:
            value = builder.folded(builder.select(predicate.mask, value, otherwise))
        return builder.folded(builder.select(predicate.entered, value, otherwise))
