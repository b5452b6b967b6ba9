"""Gives the cores' checks their memory, and puts what they find into words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from aieplug.arch import registers as regs
from aieplug.arch.devices import Tile as Place
from aieplug.formats.code.symbols import plain_name
from aieplug.formats.streams.commands import BlockWrite, Command, MaskWrite, Write
from aieplug_sim.core.checks.calls import STACK_TOP_SHIFT
from aieplug_sim.core.checks.findings import DETAIL_BITS, SLOT_BITS, Finding, Kind, first_slot
from aieplug_sim.core.checks.modes import MODE_BITS
from aieplug_sim.core.checks.values import UNWRITTEN
from aieplug_sim.core.core import Core
from aieplug_sim.core.state import ADDRESS_PAGES, PAGE_BITS
from aieplug_sim.fabric.array.names import tile_name
from aieplug_sim.fabric.array.tile import Tiles
from aieplug_sim.fabric.engine.dma.records import Descriptor
from aieplug_sim.native.records import zeroed_pages

from .symbols import CoreSymbols

_TILE_WORDS = regs.COMPUTE.memory_bytes // 4
_NOWHERE = np.full(_TILE_WORDS, UNWRITTEN, np.uint64)
_DISCARDED = np.zeros(_TILE_WORDS, np.uint64)
_MOST_ALIKE = 4
_MODES = {Kind.STALE_ROUNDING: "rounding", Kind.STALE_SATURATION: "saturation"}


def _lazy_zeros(count: int) -> NDArray[np.uint64]:
    """Aligned to a page, so that no vector's shadow straddles two cache lines."""
    return np.frombuffer(zeroed_pages(8 * count), np.uint64)


def _extent(descriptor: Descriptor) -> int:
    """Words from the first that a descriptor touches to the last."""
    extent, rows = 1, descriptor.length
    for dimension in descriptor.dimensions:
        extent += (min(rows, dimension.count) - 1) * dimension.step
        rows = -(-rows // dimension.count)
    return extent


def _meets(addresses: range, start: int, size: int) -> bool:
    return max(addresses.start, start) < min(addresses.stop, start + size)


class Checker:
    def __init__(self, tiles: Tiles, symbols: CoreSymbols) -> None:
        self._tiles, self._symbols = tiles, symbols
        self._partition = partition = tiles.partition
        rows = [row for row in range(partition.rows) if partition.registers(row) is regs.COMPUTE]
        self._first_address = partition.memory_address(0, rows[0])
        self._shadow = _lazy_zeros(len(rows) * partition.columns * _TILE_WORDS)
        self._shadow[:] = UNWRITTEN
        self._findings = _lazy_zeros(1 << SLOT_BITS)
        self._reported: set[tuple[Place, Kind | None, int]] = set()
        self._stack_tops: dict[Place, int] = {}
        partition.fabric.shadow = self._shadow.ctypes.data - 2 * self._first_address
        partition.fabric.findings = self._findings.ctypes.data

    def _shadow_of(self, place: Place) -> NDArray[np.uint64]:
        first = (self._partition.memory_address(*place) - self._first_address) // 4
        return self._shadow[first : first + _TILE_WORDS]

    def attach(self, core: Core) -> None:
        checks = core.state.checks
        if checks.findings:
            return
        checks.findings = self._findings.ctypes.data
        checks.tile = first_slot(core.place) << DETAIL_BITS
        checks.missing_pages = (1 << ADDRESS_PAGES) - 1
        checks.load_pages[:] = [_NOWHERE.ctypes.data] * ADDRESS_PAGES
        checks.store_pages[:] = [_DISCARDED.ctypes.data] * ADDRESS_PAGES
        for page, place in self._partition.data_pages(core.place).items():
            checks.load_pages[page] = checks.store_pages[page] = self._shadow_of(place).ctypes.data
            checks.missing_pages ^= 1 << page

    def _mark_written(self, column: int, row: int, offset: int, size: int) -> None:
        partition = self._partition
        if partition.contains(column, row) and partition.registers(row) is regs.COMPUTE:
            self._shadow_of((column, row))[offset // 4 : -(-(offset + size) // 4)] = 0

    def expect_writes(self, commands: Iterable[Command]) -> None:
        """Cores start before the instruction stream, and often read its parameters too early."""
        for command in commands:
            if isinstance(command, Write | MaskWrite | BlockWrite):
                size = len(command.data) if isinstance(command, BlockWrite) else 4
                self._mark_written(*regs.split_address(command.address), size)

    def take_findings(self, cores: Iterable[Core]) -> Iterator[str]:
        """Each place is reported once. An unrolled kernel may have dozens with one fault."""
        for core in cores:
            fresh: defaultdict[Kind | None, list[tuple[int, str]]] = defaultdict(list)
            for kind, address, problem in self._problems(core):
                if (core.place, kind, address) not in self._reported:
                    self._reported.add((core.place, kind, address))
                    fresh[kind].append((address, problem))
            for alike in fresh.values():
                symbols = self._symbols[core.place]
                lines = [f"core {core.place} {symbols.code(at)}: {text}" for at, text in alike]
                if len(lines) > _MOST_ALIKE:
                    rest = f"{len(lines) - _MOST_ALIKE} more, the last {symbols.code(alike[-1][0])}"
                    lines[_MOST_ALIKE - 1 :] = [f"{lines[_MOST_ALIKE - 1]} (and {rest})"]
                yield from lines

    def _problems(self, core: Core) -> Iterator[tuple[Kind | None, int, str]]:
        slots = self._findings[first_slot(core.place) :][: core.reach // 2]
        if np.count_nonzero(slots):
            found = [Finding.unpack(word) for word in slots[slots != 0].tolist()]
            slots[:] = 0
            yield from ((each.kind, each.address, self._describe(core, each)) for each in found)
        deepest = core.state.checks.stack_top
        if deepest != self._stack_tops.get(core.place, 0):
            self._stack_tops[core.place] = deepest
            top, address = divmod(deepest, 1 << STACK_TOP_SHIFT)
            if overflow := self._overflow(core, range(core.state.checks.stack_base, top)):
                yield None, address, overflow

    def _describe(self, core: Core, finding: Finding) -> str:
        symbols, detail = self._symbols[core.place], finding.detail
        outside = f"{detail:#x}, which is outside the tile's memories"
        is_outside = core.state.checks.missing_pages >> (detail >> PAGE_BITS) & 1
        match finding.kind:
            case Kind.UNDEFINED_LOAD if not is_outside:
                return f"uses a value loaded from {symbols.data(detail)}, which nothing wrote"
            case Kind.UNDEFINED_LOAD:
                return f"uses a value loaded from {outside}"
            case Kind.BAD_STORE if is_outside:
                return f"stores to {outside}"
            case Kind.MISALIGNED_LOAD | Kind.BAD_STORE:
                access = "load from" if finding.kind == Kind.MISALIGNED_LOAD else "store to"
                return (
                    f"misaligned vector {access} {symbols.data(detail)};"
                    " the hardware rounds the address down"
                )
            case Kind.NULL_CALL:
                return "calls address 0, as a null pointer or an unlinked function does"
            case Kind.NULL_RETURN:
                return "returns to address 0; its saved return address may have been overwritten"
        setter, mode = divmod(detail, 1 << MODE_BITS)
        return (
            f"the result depends on {_MODES[finding.kind]} mode {mode},"
            f" which an earlier kernel set {symbols.code(setter)} and left behind"
        )

    def _overflow(self, core: Core, stack: range) -> str | None:
        """Say what the stack has grown into, if anything."""
        met = [*self._variables_in(core, stack), *self._buffers_in(core, stack)]
        if not met:
            return None
        start, name = min(met, key=lambda pair: pair[0])
        return (
            f"the stack, which begins at {stack.start:#x}, grows to {len(stack)} bytes"
            f" and runs into {name} at {start:#x}"
        )

    def _variables_in(self, core: Core, stack: range) -> Iterator[tuple[int, str]]:
        """The start and name of each that the ELF has there."""
        for symbol in self._symbols[core.place].variables:
            is_the_stack = not symbol.size and symbol.address == stack.start
            if not is_the_stack and _meets(stack, symbol.address, symbol.size or 1):
                yield symbol.address, plain_name(symbol.name)

    def _buffers_in(self, core: Core, stack: range) -> Iterator[tuple[int, str]]:
        """Likewise, of those that descriptors show."""
        for page, place in self._partition.data_pages(core.place).items():
            if place not in self._tiles or not _meets(stack, page << PAGE_BITS, 1 << PAGE_BITS):
                continue
            for number in range(len(regs.COMPUTE.descriptors)):
                descriptor = self._tiles[place].descriptor(number)
                start = (page << PAGE_BITS) + 4 * descriptor.address
                is_near = descriptor.valid and descriptor.length and start < stack.stop
                if is_near and _meets(stack, start, 4 * _extent(descriptor)):
                    yield start, f"the buffer of descriptor {number} of {tile_name(*place)}"
