"""One compute core, as the fabric sees it."""

import ctypes
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.disassembler import bundles
from aieplug.arch.instruction import Bundle
from aieplug.arch.isa import load_isa
from aieplug.errors import Error, NotModelled

from .dispatch import dispatcher
from .layout import AFTER_RESET, Place, register_places
from .probe import Options
from .program import Program, Translation, shared_program
from .state import ALIGNMENT, PAGE_BITS, PAGES, CoreState, check_offset, warning_slot
from .translation.flight import EMPTY, Flight
from .translation.frame import Hints

_PAGE_BYTES = 1 << PAGE_BITS
_MOST_VARIANTS = 512  # of a block. Real code has a few, and each takes a translation.
_RESUMING = 1  # the variant of a block that is entered after stopping before it

# Pipelined loops read beyond their buffers on purpose, so a stray access must do no harm.
_ZEROS = np.zeros(_PAGE_BYTES, np.uint8)
_DISCARDED = np.zeros(_PAGE_BYTES, np.uint8)


class Core:
    _program: Program | None
    _translation: Translation

    def __init__(self, isa_name: str, column: int, row: int) -> None:
        self.isa_name, self.column, self.row = isa_name, column, row
        self.place = column, row
        storage = np.zeros(ctypes.sizeof(CoreState) + ALIGNMENT, np.uint8)
        self._bytes = storage[-storage.ctypes.data % ALIGNMENT :]
        self.state = CoreState.from_buffer(self._bytes.data)
        self._dispatcher, self.state.run = dispatcher()
        self.state.load_pages[:] = [_ZEROS.ctypes.data] * PAGES
        self.state.store_pages[:] = [_DISCARDED.ctypes.data] * PAGES
        self._places = register_places(isa_name)
        self._code = b""
        self.reach = 0  # no bundle at or beyond this address has been translated
        self._options = Options()
        self._possible_warnings: set[str] = set()
        self._forget_translations()
        self.reset()

    def map_page(self, page: int, host_address: int) -> None:
        self.state.load_pages[page] = self.state.store_pages[page] = host_address

    def load_program(self, code: bytes) -> None:
        if code != self._code:
            self._code = bytes(code)
            self._lost_flight = self.state.flight != EMPTY.id
            self._forget_translations()

    def set_options(self, options: Options) -> None:
        """Probes that add to values in flight must be chosen before the core first runs."""
        if options != self._options:
            self._options = options
            self._forget_entries()

    @property
    def code(self) -> bytes:
        return self._code

    @property
    def program(self) -> Program:
        self._program = self._program or shared_program(self.isa_name, self._code)
        return self._program

    @property
    def at_stop(self) -> bool:
        return not self.state.variant and self.state.pc in self._options.stops

    def take_warnings(self) -> list[tuple[str, int]]:
        """What instructions have warned of since the last call, with an address of each."""
        warned, found = self.state.warned, []
        for text in sorted(self._possible_warnings):
            if address_plus_one := warned[slot := warning_slot(text)]:
                found.append((text, address_plus_one - 1))
                warned[slot] = 0
        return found

    def reset(self) -> None:
        state = self.state
        state.pc, state.flight, state.variant, state.request_count = 0, EMPTY.id, 0, 0
        self._lost_flight = False
        self._bytes[: CoreState.registers.size] = 0
        self._bytes[check_offset("shadows") : check_offset("depth")] = 0
        for name, value in AFTER_RESET[self.isa_name].items():
            self.write_register(name, value)
        self.write_register("CORE_ID", self.column << 16 | self.row)

    def read_register(self, name: str) -> int:
        data = b"".join(self._words(place).tobytes() for place in self._places[name])
        return int.from_bytes(data, "little")

    def write_register(self, name: str, value: int) -> None:
        for place in self._places[name]:
            self._words(place)[:] = [value >> 32 * word & place.mask for word in range(place.words)]
            value >>= 32 * place.words

    def begins_bundle(self, address: int) -> bool:
        if not 0 <= address < len(self._code.rstrip(b"\0")):
            return False
        starts = (each.address for each in bundles(self._code, load_isa(self.isa_name)))
        return next((start for start in starts if start >= address), None) == address

    def next_bundle(self) -> Bundle:
        return load_isa(self.isa_name).decode(self._code, self.state.pc)

    def translate(self) -> None:
        """Provide the code for the core's next bundle."""
        state = self.state
        if self._lost_flight:
            raise NotModelled(
                f"core ({self.column}, {self.row}) had its program changed while instructions "
                "were in flight, which is not modelled; reset the core first"
            )
        self._variants[state.pc] += bool(state.variant)
        if self._variants[state.pc] > _MOST_VARIANTS:
            raise NotModelled(
                f"core ({self.column}, {self.row}) has reached {state.pc:#x} with more than "
                f"{_MOST_VARIANTS} combinations of multiply, shuffle and other modes"
            )
        if self.at_stop:
            state.variant = _RESUMING
        try:
            translation = self.program.translation(
                state.pc, state.flight, state.variant, self._options, self._hints
            )
        except Error as error:
            raise type(error)(f"core ({self.column}, {self.row}) {error}") from None
        self._use(translation)

    def _use(self, translation: Translation) -> None:
        self._translation, self.state.entries = translation, translation.entries.address
        self.reach = max(self.reach, translation.reach)
        self._possible_warnings |= translation.warnings

    def _forget_translations(self) -> None:
        self._program = None
        self._forget_entries()

    def _forget_entries(self) -> None:
        self._use(Translation())
        self._variants: Counter[int] = Counter()  # by address

    def _words(self, place: Place) -> NDArray[np.uint32]:
        return self._bytes[place.offset : place.offset + 4 * place.words].view(np.uint32)

    def _hints(self, flight: Flight) -> Hints:
        places = flight.latches()
        places += [place for register in self._places.values() for place in register]
        places += [each for probe in self._options.probes for each in probe.guarded(self.isa_name)]
        return {place: int(self._words(place)[0]) for place in places if place.words == 1}
