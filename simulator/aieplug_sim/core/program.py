"""A program memory's content, and the regions translated from it."""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable

from aieplug.arch.instruction import Bundle
from aieplug.arch.isa import load_isa
from aieplug.errors import DesignError, FormatError

from ..jit import cache
from .block import Start
from .dispatch import entry_key
from .flight import Flight, flight_id
from .frame import Hints
from .pipeline import Context
from .probe import Options
from .region import Region, translate_region
from .survey import survey

_lock = threading.Lock()
_TRAILING_ZEROS = 32  # the most that a last bundle and its delay slots can end in


@functools.lru_cache(maxsize=1024)
def _shelved(shelf: str) -> list[Region]:
    """Regions with one entry point. Programs that agree in all of a region's bytes share it."""
    return [Region.from_bytes(item) for item in cache.read(shelf)]


class Program:
    def __init__(self, isa_name: str, code: bytes) -> None:
        self._isa_name, self._code = isa_name, code
        self._survey = survey(isa_name, code)
        self.reads_timer = self._survey.reads_timer
        # AIE2P's no-op is zeros, so there they mean empty memory only beyond the program's end.
        self._empty_from = 0 if isa_name == "aie2" else len(code.rstrip(b"\0")) + _TRAILING_ZEROS
        self._regions: defaultdict[Options, dict[int, Region]] = defaultdict(dict)
        self._flights: dict[int, Flight] = {flight_id([]): []}

    def region(
        self, pc: int, flight: int, variant: int, options: Options, hints: Callable[[Flight], Hints]
    ) -> Region:
        """A region with this entry. `hints` is asked only if one has to be translated."""
        key = entry_key(pc, flight, variant)
        with _lock:
            regions = self._regions[options]
            if key not in regions:
                identity = (
                    self._isa_name,
                    key,
                    self._code[pc : pc + 16],
                    sorted(self._survey.observed),
                    options.identity(),
                )
                shelf = f"region-{cache.digest(repr(identity).encode()).hex()}"
                region = next((each for each in _shelved(shelf) if each.fits(self._code)), None)
                if region is None:
                    in_flight = self._flights[flight]
                    region = self._translate(
                        Start(pc, in_flight, hints(in_flight), variant), options
                    )
                    _shelved(shelf).append(region)
                    cache.write(shelf, region.to_bytes())
                self._flights.update((flight_id(each), each) for each in region.flights)
                for each in region.keys:
                    regions.setdefault(each, region)
            return regions[key]

    def _translate(self, entry: Start, options: Options) -> Region:
        context = Context(self._isa_name, self._fetch, self._survey.observed, options, set())
        return translate_region(context, self._survey, entry, self._regions[options].__contains__)

    def _fetch(self, address: int) -> tuple[Bundle, bytes]:
        if address >= self._empty_from and not any(self._code[address : address + 16]):
            raise DesignError(f"reached {address:#x}, where no program was loaded")
        try:
            bundle = load_isa(self._isa_name).decode(self._code, address)
        except FormatError as error:
            raise DesignError(str(error)) from None
        return bundle, self._code[address : address + bundle.size]


shared_program = functools.lru_cache(maxsize=64)(Program)
