"""A program memory's content, and the regions translated from it."""

import functools
import pickle
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from aieplug.arch.instruction import Bundle
from aieplug.arch.isa import load_isa
from aieplug.cache import MOST_ON_A_SHELF, digest
from aieplug.errors import DesignError, FormatError, NotModelled
from aieplug_sim.jit import cache
from aieplug_sim.jit.engine import Library

from .dispatch import EntryTable, entry_key
from .probe import Options
from .translation.block import Start
from .translation.flight import EMPTY, Flight
from .translation.frame import Hints
from .translation.pipeline import Context
from .translation.region import SYMBOL, Region, translate_region
from .translation.survey import survey

_lock = threading.Lock()
_LONGEST_BUNDLE = 16
_TRAILING_ZEROS = 32  # the most that a last bundle and its delay slots can end in


@functools.lru_cache(maxsize=1024)
def _shelved(shelf: str) -> deque[Region]:
    """Regions with one entry point. Programs that agree in all of a region's bytes share it."""
    return deque(map(pickle.loads, cache.read(shelf)), MOST_ON_A_SHELF)


class Translation(NamedTuple):
    """As much of a program as has been translated with some options."""

    entries: EntryTable = EntryTable()
    libraries: tuple[Library, ...] = ()  # their code stays loaded while they are held
    reach: int = 0  # no bundle at or beyond this address is among them
    warnings: frozenset[str] = frozenset()  # that they may give

    def extended(self, region: Region) -> "Translation":
        library = region.load()
        return Translation(
            self.entries.extended(region.keys, library.address(SYMBOL)),
            (*self.libraries, library),
            max(self.reach, region.reach),
            self.warnings | region.warnings,
        )


class Program:
    def __init__(self, isa_name: str, code: bytes) -> None:
        self._isa, self._code = load_isa(isa_name), code
        self._survey = survey(self._isa, code)
        self.reads_timer = self._survey.reads_timer
        # AIE2P's no-op is zeros, so there they mean empty memory only beyond the program's end.
        self._empty_from = 0 if isa_name == "aie2" else len(code.rstrip(b"\0")) + _TRAILING_ZEROS
        self._translations: defaultdict[Options, Translation] = defaultdict(Translation)
        self._flights: dict[int, Flight] = {EMPTY.id: EMPTY}

    def translation(
        self, pc: int, flight: int, variant: int, options: Options, hints: Callable[[Flight], Hints]
    ) -> Translation:
        """One that has this entry. `hints` is asked only if a region has to be translated."""
        key = entry_key(pc, flight, variant)
        with _lock:
            known = self._translations[options]
            if key not in known.entries:
                shelf = self._shelf(key, pc, options)
                region = next((each for each in _shelved(shelf) if each.fits(self._code)), None)
                if region is None:
                    in_flight = self._flights[flight]
                    entry = Start(pc, in_flight, hints(in_flight), variant)
                    region = self._translate(entry, options, known.entries)
                    cache.write(shelf, pickle.dumps(region))
                    _shelved(shelf).append(region)
                self._flights.update(region.flights)
                self._translations[options] = known.extended(region)
            return self._translations[options]

    def _shelf(self, key: int, pc: int, options: Options) -> str:
        opening, observed = self._code[pc : pc + _LONGEST_BUNDLE], sorted(self._survey.observed)
        identity = self._isa.name, key, opening, observed, options.identity()
        return f"region-{digest(repr(identity).encode()).hex()}"

    def _translate(self, entry: Start, options: Options, known: EntryTable) -> Region:
        context = Context(self._isa, self._fetch, self._survey.observed, options, set())
        return translate_region(context, self._survey.joins, entry, known)

    def _fetch(self, address: int) -> tuple[Bundle, bytes]:
        if address % 2:
            raise NotModelled(f"jumped to the odd address {address:#x}, which is not modelled")
        if address >= self._empty_from and not any(self._code[address : address + _LONGEST_BUNDLE]):
            raise DesignError(f"reached {address:#x}, where no program was loaded")
        try:
            bundle = self._isa.decode(self._code, address)
        except FormatError as error:
            raise DesignError(f"cannot go on: {error}") from None
        return bundle, self._code[address : address + bundle.size]


shared_program = functools.lru_cache(maxsize=64)(Program)
