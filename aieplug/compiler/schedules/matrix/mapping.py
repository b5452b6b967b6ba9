"""What a schedule's loops and buffers make of a matrix product: host loops, a tile, a block."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aieplug.arch.devices import Device
from aieplug.compiler.schedules.matrix.product import (
    ACCUMULATORS,
    SUM,
    Extents,
    Instruction,
    Matrix,
    Product,
)
from aieplug.compiler.schedules.schedule import ScheduleError

_RESERVED = 1 << 10  # of tile memory, for the stack and for alignment
_MOST_PASSES = 1 << 10  # each has transfers of its own in the instruction stream
_MOST_REPEATS = 20  # each takes one of the 24 descriptors that a channel of a memory tile can use


class Loop(NamedTuple):
    name: str
    axis: int
    span: int  # how much of the axis it covers, with the loops inside it


class HostLoop(NamedTuple):
    name: str
    axis: int
    turns: int
    step: int


class Supply(NamedTuple):
    """The host's loops for a factor. A memory tile holds some `tiles`, and `repeats` them."""

    loops: Sequence[HostLoop]
    tiles: int = 1
    repeats: int = 1


class Mapped:
    """`buffers` has the number of loops outside each write buffer, and `reuse` a factor's axes."""

    def __init__(
        self,
        product: Product,
        instruction: Instruction,
        loops: Sequence[Loop],
        buffers: Sequence[int],
        reuse: Mapping[str, Sequence[str]],
        device: Device,
    ) -> None:
        self.product, self.instruction, self.device = product, instruction, device
        within = self._extents_within(loops)
        if len(buffers) > 2:
            raise ScheduleError(
                f"{product.result.name} has {len(buffers)} write buffers, and there is room for "
                "two: one in tile memory, and one in accumulators"
            )
        outermost, innermost = min(buffers, default=len(loops)), max(buffers, default=len(loops))
        tile = self._tile_level(within, outermost)
        buffer, block = min(tile, outermost), max(tile, innermost)
        self.padded, self.buffer, self.tile = within[0], within[buffer], within[tile]
        self.block = within[block]
        if self.accumulators > ACCUMULATORS[device.isa]:
            if len(buffers) == 2:
                raise ScheduleError(
                    f"the inner buffer of {product.result.name} is {self.block.i} x {self.block.j}"
                    f", which takes {self.accumulators} accumulators of {within[-1].i} x "
                    f"{within[-1].j}, and {device.name} has {ACCUMULATORS[device.isa]}: "
                    "split its loops further"
                )
            self.block = within[-1]

        host = [
            HostLoop(name, axis, within[level][axis] // step, step)
            for level, (name, axis, _) in enumerate(loops[:tile])
            for step in [within[level + 1][axis]]
        ]
        # Partial sums that outlive the buffer go by way of the host, all of them in each pass.
        self.around_buffer = [each for each in host[:buffer] if each.axis != SUM]
        self.within_buffer = host[buffer:]
        self.passes = self.padded.k // self.buffer.k
        if self.passes > _MOST_PASSES:
            raise ScheduleError(
                f"{product.result.name} would go to the host and back {self.passes:,} times, and "
                f"the most is {_MOST_PASSES:,}: put a buffer_at outside the loops of the sum"
            )
        self.supplies = [self._supply(x, reuse.get(x.name, ())) for x in product.matrices[:2]]

    def _extents_within(self, loops: Sequence[Loop]) -> list[Extents]:
        """What each loop covers, and last an instruction. Each is a multiple of the next."""
        within = [self.instruction.extents]
        for _, axis, span in reversed(loops):
            extents = list(within[0])
            extents[axis] = span + -span % extents[axis]
            within.insert(0, Extents(*extents))
        return within

    def _tile_level(self, within: Sequence[Extents], buffer: int) -> int:
        """The outermost loop whose data fit twice over, so that DMA can run ahead."""
        room = self.device.data_memory_size - _RESERVED
        for level, tile in enumerate(within):
            held = (tile, tile, within[min(level, buffer)])
            parts = list(zip(self.product.matrices, held, strict=True))
            if (needed := sum(2 * matrix.nbytes(part) for matrix, part in parts)) <= room:
                return level
        sizes = ", ".join(
            "2 x {:,} for {} x {} of {}".format(x.nbytes(part), *x.shape(part), x.name)
            for x, part in parts
        )
        raise ScheduleError(
            f"the schedule needs {needed:,} bytes of tile memory, and there are {room:,}: {sizes}. "
            "Split the loops inside buffer_at, or move it inwards"
        )

    def _supply(self, factor: Matrix, reused: Sequence[str]) -> Supply:
        loops = [*self.around_buffer, *self.within_buffer]
        for level, each in enumerate(loops):
            if each.name in reused and each.axis not in factor.axes:
                tiles = math.prod(inner.turns for inner in loops[level + 1 :])
                size, room = tiles * factor.nbytes(self.tile), self.device.memory_tile_size
                if 2 * size > room:
                    raise ScheduleError(
                        f"reuse_at({factor.name}, {each.name}) needs 2 x {size:,} bytes, and a "
                        f"memory tile has {room:,}. Split the loops inside it, or move it inwards"
                    )
                repeats = max(n for n in range(1, _MOST_REPEATS + 1) if each.turns % n == 0)
                loops[level] = each._replace(turns=each.turns // repeats)
                return Supply(loops, tiles, repeats)
        return Supply(loops)

    @property
    def accumulators(self) -> int:
        result = self.product.result
        return result.size(self.block) // result.size(self.instruction.extents)

    @property
    def reloads(self) -> int:
        """The passes that start from what the host has of the result."""
        return self.passes - self.product.from_zero

    @property
    def host_bytes(self) -> tuple[int, int]:
        whole = self.product.result.nbytes(self.padded)
        each_pass = sum(
            factor.nbytes(self.tile) * math.prod(each.turns for each in supply.loops)
            for factor, supply in zip(self.product.matrices, self.supplies, strict=False)
        )
        return self.passes * each_pass + self.reloads * whole, self.passes * whole

    def __str__(self) -> str:
        product, (read, written) = self.product, self.host_bytes
        padding = f", padded to {self.padded}" * (self.padded != product.extents)
        kept = [
            f"{x.name} in a memory tile: {tiles * x.nbytes(self.tile):,} bytes; uses: {repeats}"
            for x, (_, tiles, repeats) in zip(product.matrices, self.supplies, strict=False)
            if repeats > 1
        ]
        lines = [
            f"matrix product: {product.extents}{padding}",
            f"instruction: {self.instruction.extents}, {self.instruction.operands}",
            f"block: {self.block}; accumulators: {self.accumulators}",
            f"tile: {self.tile}",
            f"buffer of {product.result.name}: {self.buffer.i} x {self.buffer.j}; "
            f"passes: {self.passes}",
            *kept,
            f"host bytes: {read:,} read, {written:,} written",
        ]
        return "\n".join(lines)
