"""A region: the blocks of one function of the program, compiled together and cached."""

import contextlib
import weakref
from collections import deque
from collections.abc import Container
from dataclasses import dataclass

from aieplug.arch.instruction import Bundle
from aieplug.errors import Error, NotModelled
from aieplug_sim.core.state import Stop
from aieplug_sim.jit import Function
from aieplug_sim.jit.engine import Library, compile_object, load_routines

from .block import Start, leave, translate_block
from .flight import Flight
from .frame import Frame, Unpredictable
from .pipeline import Context

SYMBOL = "region"  # of its function

# Sizes in lines of IR. LLVM is slow on long functions, and short regions suit more programs.
_MOST_LINES = 5000
_ENOUGH_LINES = 900  # to take in no more of the blocks that only the dispatcher enters


@dataclass
class Region:
    keys: list[int]  # one for each entry, in the order of their numbers
    flights: dict[int, Flight]  # every shape of pipeline with which it may return, by id
    code: list[tuple[int, bytes]]  # the addresses and bytes that it was made from
    warnings: set[str]  # those that it may give
    host_object: bytes
    routines: dict[str, bytes]  # the host objects that it calls, by name
    _loaded: weakref.ref[Library] | None = None

    def fits(self, program: bytes) -> bool:
        return all(program.startswith(encoded, address) for address, encoded in self.code)

    def load(self) -> Library:
        """Its callers share one, which is unloaded when the last of them lets go."""
        library = self._loaded() if self._loaded else None
        if library is None:
            load_routines(self.routines)
            library = Library(self.host_object)
            self._loaded = weakref.ref(library)
        return library

    @property
    def reach(self) -> int:
        """The address after its last bundle."""
        return max(address + len(encoded) for address, encoded in self.code)


def translate_region(
    context: Context, joins: Container[int], entry: Start, translated: Container[int]
) -> Region:
    """Translate from `entry` as far as is predictable, short of the keys already `translated`."""
    builder = _Builder(context, joins, translated)
    try:
        builder.add(entry)
    except Unpredictable:
        raise NotModelled(
            f"at {entry.pc:#x} takes a mode straight from the timer, which is not modelled"
        ) from None
    return builder.finish()


class _Builder:
    def __init__(self, context: Context, joins: Container[int], translated: Container[int]) -> None:
        self._program, self._joins, self._translated = context, joins, translated
        self._context = context._replace(fetch=self._fetch)
        self._function = Function(f"i64 @{SYMBOL}(ptr noalias %state, i64 %entry)")
        self._fetched: dict[int, bytes] = {}
        self._labels: set[str] = set()
        self._queue: deque[Start] = deque()
        self._resumptions: deque[Start] = deque()
        self._entries: list[Start] = []
        self._flights: dict[int, Flight] = {}

    def add(self, start: Start) -> None:
        self._labels.add(start.label)
        flight = translate_block(self._function, self._context, self._joins, start, self)
        self._entries.append(start)
        self._flights[flight.id] = flight

    def finish(self) -> Region:
        function = self._function
        self._add_linked()
        while self._resumptions and len(function.lines) <= _ENOUGH_LINES:
            self.link(self._resumptions.popleft())
            self._add_linked()
        labels = [f"label %{start.label}" for start in self._entries]
        cases = " ".join(f"i64 {number}, {label}" for number, label in enumerate(labels))
        function.lines.insert(0, f"switch i64 %entry, {labels[0]} [{cases}]")
        return Region(
            keys=[start.key for start in self._entries],
            flights=self._flights,
            code=_joined(self._fetched),
            warnings=self._context.warnings,
            host_object=compile_object(str(function)),
            routines=function.routines,
        )

    def _add_linked(self) -> None:
        function = self._function
        while self._queue:
            start = self._queue.popleft()
            if len(function.lines) <= _MOST_LINES:
                with contextlib.suppress(Unpredictable, Error):  # it may never be reached
                    self.add(start)
                    continue
            function.label(start.label)
            leave(Frame(function, {}), start.pc, start.flight, Stop.BUDGET)

    def _fetch(self, address: int) -> tuple[Bundle, bytes]:
        bundle, encoded = self._program.fetch(address)
        self._fetched[address] = encoded
        return bundle, encoded

    def expect(self, start: Start) -> None:
        self._resumptions.append(start)

    def link(self, start: Start) -> str | None:
        if start.pc in self._context.options.stops:
            return None
        if start.label not in self._labels:
            if start.key in self._translated:
                return None
            self._labels.add(start.label)
            self._queue.append(start)
        return start.label


def _joined(bundles: dict[int, bytes]) -> list[tuple[int, bytes]]:
    """Bundles that adjoin become one span."""
    spans: list[tuple[int, bytes]] = []
    end = None
    for address, encoded in sorted(bundles.items()):
        first, before = spans.pop() if address == end else (address, b"")
        spans.append((first, before + encoded))
        end = address + len(encoded)
    return spans
