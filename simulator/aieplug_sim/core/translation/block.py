"""Translates one block: a run of bundles that is entered only at its start."""

from collections.abc import Container
from typing import NamedTuple, Protocol

from aieplug.errors import Error
from aieplug_sim.core.dispatch import entry_key
from aieplug_sim.core.state import CoreState, Stop, request_offset
from aieplug_sim.jit import Function, Value, boolean, i64, u32, u64, where

from .flight import EMPTY, Flight, Jump
from .frame import Frame, Hints, Unpredictable
from .pipeline import Context, Pipeline

_LONGEST = 64  # LLVM's time grows faster than a block's length
_MIX = 0x9E37_79B9_7F4A_7C15  # hashes the modes that make a variant


class Start(NamedTuple):
    """Where a block begins, and what is known or likely there."""

    pc: int
    flight: Flight
    hints: Hints
    variant: int = 0

    @property
    def label(self) -> str:
        return f"b{self.pc:x}.{self.flight.id:x}"

    @property
    def key(self) -> int:
        return entry_key(self.pc, self.flight.id, self.variant)


class _Exit(NamedTuple):
    when: Value | None
    target: int | Value
    local: bool = True  # worth translating along with this block


class _TooLong(Exception):
    """The bundle after so many cannot be translated as part of this block."""

    def __init__(self, length: int) -> None:
        self.length = length


class Linker(Protocol):
    """The region that a block is part of."""

    def link(self, start: Start) -> str | None:
        """The label of the block that begins there, if this function has or will have one."""

    def expect(self, start: Start) -> None:
        """The dispatcher is likely to ask for this block."""


def translate_block(
    function: Function, context: Context, joins: Container[int], start: Start, linker: Linker
) -> Flight:
    """Add the block to `function`. Returns what it leaves in flight.

    Raises `Unpredictable` or an `Error`, and adds nothing, if its first bundle cannot be done.
    """
    mark, longest = len(function.lines), _LONGEST
    while True:
        try:
            block = _Block(function, context, start)
            exits = block.advance(joins, longest)
        except _TooLong as problem:
            function.discard_from(mark)
            longest = problem.length
        except (Unpredictable, Error):
            function.discard_from(mark)
            raise
        else:
            return block.finish(exits, linker)


class _Block:
    def __init__(self, function: Function, context: Context, start: Start) -> None:
        self.function, self.context, self.start = function, context, start
        self.label = start.label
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

    def finish(self, exits: list[_Exit], linker: Linker) -> Flight:
        frame = self.frame
        for end, addresses in self.passed.values():
            frame.assume_outside(end, range(addresses[0], addresses[-1] + 1))
        for probe in self.pipeline.probes:
            probe.ended()
        flight = self.pipeline.suspend()
        after = Start(0, flight, frame.final_hints())
        in_budget = self._count_bundles()
        preamble = self._repeat(exits[0], in_budget) if self._loops(exits[0], flight) else []
        frame.write_back()
        self._post_requests()
        for each in exits:
            if each.when is None:
                self._leave(each, after, in_budget, linker)
                break
            taken, passed = self.function.new_label(), self.function.new_label()
            self.function.branch(each.when, taken, passed)
            self.function.label(taken)
            self._leave(each, after, in_budget, linker)
            self.function.label(passed)
        if self.returns_to is not None:
            linker.expect(Start(self.returns_to, EMPTY, {}))
        self._enter(preamble)
        return flight

    def _count_bundles(self) -> Value:
        """Returns whether some of the budget is left."""
        counter = self.frame.field(CoreState.bundles.offset)
        bundles = counter.load(i64) + self.length
        counter.store(bundles)
        return bundles < self.frame.field(CoreState.limit.offset).load(i64)

    def _loops(self, exit: _Exit, flight: Flight) -> bool:
        """Whether an exit leads straight back to this block's start."""
        pc = self.start.pc
        returns = isinstance(exit.target, int) and exit.target == pc
        interrupted = self.pipeline.requests or pc in self.context.options.stops
        return returns and flight.id == self.start.flight.id and not interrupted

    def _repeat(self, exit: _Exit, in_budget: Value) -> list[str]:
        """Loop with the state in host registers. Returns the loads that must come before."""
        frame, lines = self.frame, self.function.lines
        again = in_budget if exit.when is None else in_budget & exit.when
        for guard in frame.guards:
            if guard.place in frame.written:
                again &= guard.observe(frame.read([guard.place])) == guard.expected
        loads, phis = [], []
        for each, final in frame.changed_inputs():
            name, type = each.value.name, each.value.type.llvm
            loads.append(f"{name}.at = getelementptr i8, ptr %state, i64 {each.places[0].offset}")
            loads.append(f"{name}.first = load {type}, ptr {name}.at, align 1")
            last = self.function.current_label
            incoming = f"[{name}.first, %{self.label}.load], [{final.name}, %{last}]"
            phis.append(f"{name} = phi {type} {incoming}")
            lines[each.line] = ""
        lines[self.first_line : self.first_line] = phis
        self.function.branch(again, f"{self.label}.body", f"{self.label}.end")
        self.function.label(f"{self.label}.end")
        return loads

    def _post_requests(self) -> None:
        frame, requests = self.frame, self.pipeline.requests
        if not requests:
            return
        for index, each in enumerate(requests):
            frame.set_field(request_offset(index, "service"), each.service)
            frame.set_field(request_offset(index, "first"), each.first)
            frame.set_field(request_offset(index, "second"), each.second)
            if each.data is not None:
                frame.field(request_offset(index, "data")).store(each.data)
        count, when = frame.constant(i64, len(requests)), requests[-1].when
        frame.set_field(
            CoreState.request_count.offset, count if when is None else where(when, count, count - 1)
        )
        frame.set_field(CoreState.request_pc.offset, requests[0].address)

    def _leave(self, exit: _Exit, after: Start, in_budget: Value, linker: Linker) -> None:
        target, requests = exit.target, self.pipeline.requests
        if exit.local and isinstance(target, int):
            if requests:
                linker.expect(after._replace(pc=target))
            elif label := linker.link(after._replace(pc=target)):
                if target > self.start.pc:  # only a backward branch can outrun the budget
                    self.function.statement(f"br label %{label}")
                    return
                spent = self.function.new_label()
                self.function.branch(in_budget, label, spent)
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
        self.function.branch(holds, f"{self.label}.load", f"{self.label}.other")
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
    frame.set_field(CoreState.flight.offset, flight.id)
    frame.function.statement(f"ret i64 {stop:d}")
