"""Decodes a descriptor's registers into the record that the run loop reads."""

import functools

from aieplug.arch.registers import TileRegisters, packet_header

from .engine.records import DIMENSIONS, DMA_HEADER, ORDER_SHIFT, TLAST, UNBOUNDED, Descriptor

_COPIED = (
    *("valid", "length", "address", "chain", "next"),
    *("iteration", "iteration_step", "iteration_wrap"),
    *("acquire", "acquire_lock", "acquire_value", "release_lock", "release_value"),
)


@functools.lru_cache(maxsize=4096)  # an instruction stream writes the same ones on every run
def decode(registers: TileRegisters, words: tuple[int, ...], column: int, row: int) -> Descriptor:
    """`column` is the physical one, which packet headers carry."""
    fields = registers.descriptor.unpack(*words)
    descriptor = Descriptor(**{name: fields[name] for name in _COPIED})
    if "address_high" in fields:
        low_bits = registers.descriptor.fields["address"].width
        descriptor.address |= fields["address_high"] << low_bits
    descriptor.compress = bool(fields.get("compress"))
    descriptor.last_mark = 0 if fields["suppress_tlast"] else TLAST
    if fields["packet"]:
        descriptor.header = packet_header(fields["packet_id"], fields["packet_type"], column, row)
        descriptor.header_mark = DMA_HEADER | fields["order_id"] << ORDER_SHIFT
    for axis, (step, before, size, after) in enumerate(_dimensions(fields)):
        dimension = descriptor.dimensions[axis]
        dimension.step, dimension.first = step, before
        dimension.end, dimension.count = before + size, before + size + after
    return descriptor


def _dimensions(fields: dict[str, int]) -> list[tuple[int, int, int, int]]:
    """Step, padding before, size and padding after, innermost first.

    Dimensions that only continue the one inside are merged into it, which makes for long copies.
    """
    padded = any(fields.get(f"{side}{axis}") for side in ("before", "after") for axis in range(3))
    dimensions: list[tuple[int, int, int, int]] = []
    for axis in range(DIMENSIONS):
        step, wrap = fields[f"step{axis}"], fields.get(f"wrap{axis}", 0)
        size = wrap or UNBOUNDED
        if dimensions and not padded:
            inner_step, _, inner_size, _ = dimensions[-1]
            if inner_size == 1:
                dimensions.pop()
            elif step == inner_step * inner_size:
                dimensions.pop()
                step, size = inner_step, min(size * inner_size, UNBOUNDED)
        before, after = fields.get(f"before{axis}", 0), fields.get(f"after{axis}", 0)
        dimensions.append((step, before, size, after))
        if not wrap:
            break
    return dimensions + [(0, 0, UNBOUNDED, 0)] * (DIMENSIONS - len(dimensions))
