"""Where a loop's vectors start, and what that makes of each access's alignment."""

import math

from aieplug.compiler import ir
from aieplug.compiler.ir.folding import FoldingBuilder
from aieplug.compiler.ir.linear import Linear
from aieplug.compiler.packetizer.analysis.accesses import Mode
from aieplug.compiler.packetizer.analysis.plan import Plan


class Alignment:
    """The first vector starts some lanes before the first iteration, if that aligns one access:
    a store for preference, since an unaligned store costs most."""

    def __init__(self, plan: Plan, lanes: int) -> None:
        self.facts, self.lanes = plan.facts, lanes
        self._anchor, self._size, self._boundary = Linear({}), 1, 0
        candidates = [
            each
            for each in plan.accesses.values()
            if each.mode is Mode.SEQUENTIAL and each.is_affine and len(each.arrays) == 1
        ]
        if not candidates:
            return
        access = max(candidates, key=lambda each: each.is_store)
        first, size = plan.counter.first(access.address), access.type.size
        boundary = math.gcd(lanes * size, self.facts.divisor(access.arrays[0]))
        if boundary <= size:
            return
        if self.facts.modulus(first) < boundary:
            self._anchor, self._size, self._boundary = first, size, boundary
        elif access.is_store:
            self._anchor = Linear({}, first.constant % boundary // size)

    @property
    def skips(self) -> bool:
        return bool(self._boundary or self._anchor.constant)

    def skipped_lanes(self, builder: FoldingBuilder) -> ir.Value:
        if not self._boundary:
            return self._anchor.build(builder)
        terms = self._anchor.terms.items()
        kept = {each: k for each, k in terms if k * self.facts.divisor(each) % self._boundary}
        address = Linear(kept, self._anchor.constant).build(builder)
        past = builder.apply("and", address, self._boundary - 1)
        return builder.apply("lshr", past, self._size.bit_length() - 1)

    def residue(self, plan: Plan, address: Linear) -> tuple[int, int]:
        """A power of two, and what the first lane's address is modulo that, in every vector."""
        stride, first = plan.counter.stride(address), plan.counter.first(address)
        if stride % self._size:
            modulus = math.gcd(self.facts.modulus(first), stride)
        else:
            scale = stride // self._size
            first -= self._anchor * scale
            modulus = math.gcd(
                self.facts.modulus(first), stride * self.lanes, scale * self._boundary
            )
        return modulus, first.constant % modulus
