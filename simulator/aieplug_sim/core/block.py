"""Translates one block: a run of bundles that is entered only at its start."""

from collections.abc import Callable, Container
from typing import NamedTuple

from aieplug.errors import Error

from ..jit.function import Function
from ..jit.types import boolean, i64, u32, u64
from ..jit.vector import Value, where
from .flight import Flight, Jump, flight_id
from .frame import Frame, Hints, Unpredictable
from .operation import request_field
from .pipeline import Context, Pipeline
from .state import CoreState, Request, Stop

_LONGEST = 64  # LLVM's time grows faster than a block's length
_MIX = 0x9E37_79B9_7F4A_7C15


class Start(NamedTuple):
    """Where a block begins, and what is known or likely there."""

    pc: int
    flight: Flight
    hints: Hints
    variant: int = 0


class _Exit(NamedTuple):
    when: Value | None
    target: int | Value
    local: bool = True  # worth translating along with this block


class _TooLong(Exception):
    def __init__(self, length: int) -> None:
        self.length = length


# Names the label of the block that begins at a start, if this function has or will have one.
Linker = Callable[[Start], str | None]


def label_of(pc: int, flight: Flight) -> str:
    return f"b{pc:x}.{flight_id(flight):x}"


def translate_block(
    function: Function, context: Context, joins: Container[int], start: Start, link: Linker
) -> tuple[int, Flight]:
    """Add the block to `function`. Returns its length in bundles, and what it leaves in flight.

    Raises `Unpredictable` or an `Error`, and adds nothing, if its first bundle cannot be done.
    """
    mark, longest = len(function.lines), _LONGEST
    while True:
        try:
            block = _Block(function, context, start)
            exits = block.advance(joins, longest)
        except (_TooLong, Unpredictable, Error) as problem:
            function.discard_from(mark)
            if not isinstance(problem, _TooLong):
                raise
            longest = problem.length
        else:
            return block.length, block.finish(exits, link)


class _Block:
    def __init__(self, function: Function, context: Context, start: Start) -> None:
        self.function, self.context, self.start = function, context, start
        self.label = label_of(start.pc, start.flight)
        self.length = 0
        self.returns_to: int | None = None
        function.label(f"{self.label}.body")
        self.first_line = len(function.lines)
        self.frame = Frame(function, start.hints)
        self.pipeline = Pipeline(self.frame, context, start.flight)
        self.passed: dict[str, tuple[Value, list[int]]] = {}  # addresses that `le` must not be

    def advance(self, joins: Container[int], longest: int) -> list[_Exit]:
        pc = self.start.pc
        while True:
            try:
                bundle, encoded = self.context.fetch(pc)
                loop = self._loop_exits(pc)
                jumps = self.pipeline.advance(bundle, encoded)
            except (Unpredictable, Error):
                if self.length:
                    raise _TooLong(self.length) from None
                raise
            self.length += 1
            pc += bundle.size
            exits = [each for jump in jumps for each in self._jump_exits(jump, pc)] + loop
            boundary = pc in joins or pc in self.context.options.stops
            if exits or self.pipeline.requests or boundary or self.length == longest:
                return [*exits, _Exit(None, pc)]

    def _loop_exits(self, pc: int) -> list[_Exit]:
        """If this bundle ends the hardware loop, count an iteration."""
        frame, places = self.frame, self.pipeline.places
        end = frame.read(places["le"])
        if frame.hint(end) != pc:
            if frame.is_input(end):
                self.passed.setdefault(end.name, (end, []))[1].append(pc)
            elif end.known is None:
                raise Unpredictable
            return []
        self.passed.pop(end.name, None)
        frame.mode(end, places["le"][0].mask)
        first = frame.mode(frame.read(places["ls"]), places["ls"][0].mask)
        count = frame.read(places["lc"])
        frame.write(places["lc"], count.maximum(1) - 1)
        return [_Exit(count > 1, first)]

    def _jump_exits(self, jump: Jump, next_pc: int) -> list[_Exit]:
        when = jump.values["when"].astype(boolean) if "when" in jump.values else None
        if jump.kind == "call":
            self.returns_to = next_pc
        if jump.target is not None:
            return [_Exit(when, jump.target, local=jump.kind == "branch")]
        target = jump.values["target"]
        likely = self.frame.hint(target)
        if jump.kind != "branch" or likely is None:
            return [_Exit(when, target, local=False)]
        as_expected = target == likely if when is None else when & (target == likely)
        return [_Exit(as_expected, likely), _Exit(when, target, local=False)]

    def finish(self, exits: list[_Exit], link: Linker) -> Flight:
        frame = self.frame
        for end, addresses in self.passed.values():
            frame.assume_outside(end, range(addresses[0], addresses[-1] + 1))
        for probe in self.pipeline.probes:
            probe.ended()
        flight = self.pipeline.suspend()
        hints = frame.final_hints()
        counter = frame.field(CoreState.bundles.offset)
        bundles = counter.load(i64) + self.length
        counter.store(bundles)
        in_budget = bundles < frame.field(CoreState.limit.offset).load(i64)

        first = exits[0]
        repeats = isinstance(first.target, int) and label_of(first.target, flight) == self.label
        preamble = []
        if (
            repeats
            and not self.pipeline.requests
            and first.target not in self.context.options.stops
        ):
            preamble = self._repeat(in_budget if first.when is None else in_budget & first.when)
        frame.write_back()
        self._post_requests()
        for index, each in enumerate(exits):
            if each.when is not None:
                self._branch(each.when, f"{self.label}.exit{index}", f"{self.label}.not{index}")
                self.function.label(f"{self.label}.exit{index}")
            self._leave(each, Start(0, flight, hints), in_budget, link)
            if each.when is None:
                break
            self.function.label(f"{self.label}.not{index}")
        if self.returns_to is not None:
            link(Start(self.returns_to, [], {}))
        self._enter(preamble)
        return flight

    def _branch(self, condition: Value, if_true: str, if_false: str) -> None:
        self.function.statement(f"br {condition}, label %{if_true}, label %{if_false}")

    def _repeat(self, again: Value) -> list[str]:
        """Loop with the state in host registers. Returns the loads that must come before."""
        frame, lines = self.frame, self.function.lines
        for guard in frame.guards:
            if guard.place in frame.written:
                again &= guard.observe(frame.read([guard.place])) == guard.expected
        loads, phis = [], []
        for each, final in frame.changed_inputs():
            name, type = each.value.name, each.value.type.llvm
            loads.append(f"{name}.at = getelementptr i8, ptr %state, i64 {each.places[0].offset}")
            loads.append(f"{name}.first = load {type}, ptr {name}.at, align 1")
            incoming = f"[{name}.first, %{self.label}.load], [{final.name}, %{self.label}.body]"
            phis.append(f"{name} = phi {type} {incoming}")
            lines[each.line] = ""
        lines[self.first_line : self.first_line] = phis
        self._branch(again, f"{self.label}.body", f"{self.label}.end")
        self.function.label(f"{self.label}.end")
        return loads

    def _post_requests(self) -> None:
        frame, requests = self.frame, self.pipeline.requests
        if not requests:
            return
        for index, each in enumerate(requests):
            frame.set_field(request_field(index, Request.service.offset), each.service)
            frame.set_field(request_field(index, Request.first.offset), each.first)
            frame.set_field(request_field(index, Request.second.offset), each.second)
            if each.data is not None:
                frame.field(request_field(index, Request.data.offset)).store(each.data)
        count, when = frame.constant(i64, len(requests)), requests[-1].when
        frame.set_field(
            CoreState.request_count.offset, count if when is None else where(when, count, count - 1)
        )
        frame.set_field(CoreState.request_pc.offset, requests[0].address)

    def _leave(self, exit: _Exit, after: Start, in_budget: Value, link: Linker) -> None:
        target, requests = exit.target, self.pipeline.requests
        label = link(after._replace(pc=target)) if exit.local and isinstance(target, int) else None
        if label and not requests:
            assert isinstance(target, int)
            if target > self.start.pc:
                self.function.statement(f"br label %{label}")
                return
            spent = self.function.name()[1:]
            self._branch(in_budget, label, spent)
            self.function.label(spent)
        leave(self.frame, target, after.flight, Stop.REQUESTS if requests else Stop.BUDGET)

    def _enter(self, preamble: list[str]) -> None:
        """Check the guards. If one fails, ask for the variant made for the values found."""
        frame, function = self.frame, self.function
        function.label(self.label)
        found = [each.observe(frame.field(each.place.offset).load(u32)) for each in frame.guards]
        holds = frame.constant(boolean, 1)
        for guard, value in zip(frame.guards, found, strict=True):
            holds &= value == guard.expected
        self._branch(holds, f"{self.label}.load", f"{self.label}.other")
        function.label(f"{self.label}.other")
        variant = frame.constant(u64, self.start.variant + 1) * _MIX
        for value in found:
            variant = (variant + value.astype(u64)) * _MIX
        frame.set_field(CoreState.variant.offset, variant >> 2 | 1)
        leave(frame, self.start.pc, self.start.flight, Stop.BUDGET)
        function.label(f"{self.label}.load")
        function.lines += [*preamble, f"br label %{self.label}.body"]


def leave(frame: Frame, pc: int | Value, flight: Flight, stop: Stop) -> None:
    """Return to the dispatcher, which carries on at `pc` unless there are requests."""
    frame.set_field(CoreState.pc.offset, pc)
    frame.set_field(CoreState.flight.offset, flight_id(flight))
    frame.function.statement(f"ret i64 {stop:d}")
