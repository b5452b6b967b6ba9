"""A region: the blocks of one function of the program, compiled together and cached."""

import functools
import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from aieplug.arch.instruction import Bundle
from aieplug.errors import Error

from ..jit.engine import Library, compile_object
from ..jit.function import Function, Module
from .block import Start, label_of, leave, translate_block
from .dispatch import entry_key
from .flight import Flight, flight_id
from .frame import Frame, Unpredictable
from .pipeline import Context
from .state import Stop
from .survey import Survey

_MOST_BUNDLES = 1000


@dataclass
class Region:
    keys: list[int]  # one for each entry, in the order of their numbers
    flights: list[Flight]  # every shape of pipeline with which it may return
    code: list[tuple[int, str]]  # the addresses and bytes, in hex, that it was made from
    warnings: list[str]  # those that it may give
    host_object: bytes

    def fits(self, program: bytes) -> bool:
        return all(program.startswith(bytes.fromhex(text), at) for at, text in self.code)

    @functools.cached_property
    def _library(self) -> Library:
        return Library(self.host_object)

    @functools.cached_property
    def function(self) -> int:
        """Its host address, which is good for as long as the region lives."""
        return self._library.address("region")

    @functools.cached_property
    def reach(self) -> int:
        """The address after its last bundle."""
        return max(at + len(text) // 2 for at, text in self.code)

    def to_bytes(self) -> bytes:
        header = json.dumps([self.keys, self.flights, self.code, self.warnings])
        return header.encode() + b"\n" + self.host_object

    @classmethod
    def from_bytes(cls, data: bytes) -> "Region":
        header, _, host_object = data.partition(b"\n")
        keys, flights, code, warnings = json.loads(header)
        return cls(keys, flights, code, warnings, host_object)


def _spans(bundles: dict[int, bytes]) -> list[tuple[int, str]]:
    spans: list[tuple[int, str]] = []
    for address, encoded in sorted(bundles.items()):
        if spans and spans[-1][0] + len(spans[-1][1]) // 2 == address:
            spans[-1] = spans[-1][0], spans[-1][1] + encoded.hex()
        else:
            spans.append((address, encoded.hex()))
    return spans


def translate_region(
    context: Context, survey: Survey, entry: Start, translated: Callable[[int], bool]
) -> Region:
    """Translate from `entry` as far as is predictable, short of what is already `translated`."""
    used: dict[int, bytes] = {}

    def fetch(address: int) -> tuple[Bundle, bytes]:
        bundle, used[address] = context.fetch(address)
        return bundle, used[address]

    module = Module()
    function = Function(module, "i64 @region(ptr noalias %state, i64 %entry)")
    starts = {label_of(entry.pc, entry.flight): entry}
    queue = deque([entry])
    flights: dict[int, Flight] = {}

    def link(start: Start) -> str | None:
        if start.pc in context.options.stops:
            return None
        label = label_of(start.pc, start.flight)
        if label not in starts:
            if translated(entry_key(start.pc, flight_id(start.flight), 0)):
                return None
            starts[label] = start
            queue.append(start)
        return label

    entries: list[Start] = []
    length = 0
    while queue:
        start = queue.popleft()
        try:
            if length > _MOST_BUNDLES:
                raise Unpredictable
            bundles, flight = translate_block(
                function, context._replace(fetch=fetch), survey.joins, start, link
            )
        except (Unpredictable, Error):
            if start is entry:
                raise
            function.label(label_of(start.pc, start.flight))
            leave(Frame(function, {}), start.pc, start.flight, Stop.BUDGET)
        else:
            length += bundles
            entries.append(start)
            flights[flight_id(flight)] = flight

    labels = [f"label %{label_of(start.pc, start.flight)}" for start in entries]
    cases = " ".join(f"i64 {number}, {label}" for number, label in enumerate(labels))
    function.lines.insert(0, f"switch i64 %entry, {labels[0]} [{cases}]")
    module.functions.append(function)
    keys = [entry_key(start.pc, flight_id(start.flight), start.variant) for start in entries]
    host_object = compile_object(str(module))
    return Region(keys, list(flights.values()), _spans(used), sorted(context.warnings), host_object)
