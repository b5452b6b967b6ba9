"""Writes what loads an arranged graph: memories, programs, locks, descriptors and routes."""

from collections.abc import Iterator, Sequence

from aieplug.arch.devices import Tile
from aieplug.design.building.arrangement import Arrangement
from aieplug.design.building.core_code import LOG
from aieplug.design.building.plumbing import Channel, Ring
from aieplug.design.image import Image
from aieplug.design.linking import Program
from aieplug.design.lowering import WORD_BYTES
from aieplug.design.memory import Block, allocate
from aieplug.design.rings import Move, write_ring
from aieplug.design.routing import write_routes


def load(image: Image, arrangement: Arrangement) -> dict[Tile, Program]:
    programs = _load_memories(image, arrangement)
    _load_dma(image, arrangement)
    write_routes(image, arrangement.routes)
    return programs


def _load_memories(image: Image, arrangement: Arrangement) -> dict[Tile, Program]:
    rings: dict[Tile, list[Ring]] = {tile: [] for tile in arrangement.cores}
    for ring in arrangement.plumbing.distinct_rings:
        rings.setdefault(ring.tile, []).append(ring)
    # A core may use a ring in its neighbour's memory, so all have addresses before any is linked.
    blocks = {tile: _allocate(arrangement, tile, each) for tile, each in rings.items()}
    programs = {}
    for tile, core in arrangement.cores.items():
        addresses = blocks[tile]
        program = programs[tile] = core.link(addresses)
        data = program.contents
        for buffer, symbol in core.buffers.items():
            data[addresses[symbol]] = buffer.initial.tobytes()
        if core.log:  # all of it is sent, however little was written
            data[addresses[LOG]] = bytes(core.log)
        image.program(tile, program.code, data)
    return programs


def _allocate(arrangement: Arrangement, tile: Tile, rings: Sequence[Ring]) -> dict[str, int]:
    """Gives the rings their addresses, and returns those of the core's other blocks."""
    stepped = {each.ring for each in arrangement.plumbing.by_tile.get(tile, ()) if each.iterates}
    apart = {ring for ring in rings if ring.depth == 2 and ring not in stepped}
    blocks = []
    for ring in rings:
        sizes = [ring.nbytes] * 2 if ring in apart else [ring.depth * ring.stride - ring.margin]
        blocks += [Block(ring.label, size, ring.margin) for size in sizes]
    core = arrangement.cores.get(tile)
    others, reserved = (core.blocks, core.layout.memory_size) if core else ({}, 0)
    addresses = iter(allocate(tile, [*blocks, *others.values()], reserved))
    for ring in rings:
        first = next(addresses)
        together = range(first, first + ring.depth * ring.stride, ring.stride)
        ring.addresses = [first, next(addresses)] if ring in apart else together
    return dict(zip(others, addresses, strict=True))


def _load_dma(image: Image, arrangement: Arrangement) -> None:
    plumbing = arrangement.plumbing
    for ring in plumbing.distinct_rings:
        for empty, full in ring.locks:
            image.lock(ring.tile, empty, ring.depth)
            image.lock(ring.tile, full, 0)
    # As mlir-aie orders them: memory tiles come last.
    for tile in sorted(plumbing.by_tile, key=lambda tile: tile[1] == 1):
        channels = [each for each in plumbing.by_tile[tile] if each.ring]
        for each in channels:
            moves = list(_moves(each))
            write_ring(image, tile, each.descriptors, moves, arrangement.packet_id(each))
        for each in channels:
            image.start(tile, each.end.produces, each.number, each.descriptors[0])


def _moves(channel: Channel) -> Iterator[Move]:
    """Once round a channel's ring. A part's first descriptor takes a lock, and its last gives."""
    ring = channel.ring
    assert ring
    addresses, stepping = ring.addresses, {}
    if channel.iterates:
        step = (addresses[1] - addresses[0]) // WORD_BYTES
        addresses, stepping = addresses[:1], {"iteration_step": step, "iteration_wrap": ring.depth}
    for address in addresses:
        for part, chain in channel.chains.items():
            start = address + sum(each.nbytes for each in ring.parts[:part])
            taken, given = ring.locks[part].of_sender(channel.end.produces)
            for number, piece in enumerate(chain, 1):
                yield Move(
                    start + WORD_BYTES * piece.offset,
                    WORD_BYTES * piece.words,
                    taken if number == 1 else None,
                    given if number == len(chain) else None,
                    {**piece.fields, **stepping},
                )
