"""The exposed pipeline, played out while translating.

Nothing interlocks and a stall freezes everything, so stages count bundles. Each operand is read
at its own stage, the instruction's meaning is generated once it has them all, and each result
lands at its own stage.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from aieplug.arch.instruction import Access, Bundle, Instruction
from aieplug.arch.isa import Isa
from aieplug.errors import Error, NotModelled
from aieplug_sim.core.layout import STICKY, Place, register_places
from aieplug_sim.core.probe import Options
from aieplug_sim.core.semantics import Phase, meanings, why_unmodelled
from aieplug_sim.jit import Value, u32

from .flight import Flight, Jump, Pending, Running, Store, Suspended, Write
from .frame import Frame, Piece, split
from .operation import Operation, Posted, store

_ADDRESSING = ("ptr", "walk", "fill", "index")


@functools.lru_cache(maxsize=4096)
def _decode(isa: Isa, encoded: bytes, index: int) -> Instruction:
    return isa.decode(encoded, 0).instructions[index]


def _execution_stage(instruction: Instruction) -> int:
    """When the last operand that can affect the result is read."""
    aside = (*_ADDRESSING, *STICKY)
    results = [each.stage for each in instruction.writes if each.role not in aside]
    deadline = min(results, default=math.inf)
    return max((each.stage for each in instruction.reads if each.stage <= deadline), default=1)


class Context(NamedTuple):
    """What translation needs of the program around a block."""

    isa: Isa
    fetch: Callable[[int], tuple[Bundle, bytes]]
    observed: frozenset[str]  # the status registers that the program ever reads
    options: Options
    warnings: set[str]  # gathers what the code may warn of


class Pipeline:
    def __init__(self, frame: Frame, context: Context, flight: Flight) -> None:
        self.frame = frame
        self.context = context
        self.places = register_places(context.isa.name)
        self.pending: list[Pending] = []
        self.requests: list[Posted] = []
        self.probes = [probe(self) for probe in context.options.probes]
        latches = iter(flight.latches())
        for item, words in flight.items:
            values = {name: frame.read([next(latches)]) for name in words}
            self.pending.append(replace(item, values=values))

    def suspend(self) -> Flight:
        """Put the values in flight where the next block will look for them.

        Their order is kept, since it settles two writes that land on one register together.
        """
        flight = Flight.of([Suspended.of(each) for each in self.pending])
        waiting = [each.values[name] for each in self.pending for name in sorted(each.values)]
        for latch, value in zip(flight.latches(), waiting, strict=True):
            self.frame.write([latch], value.astype(u32) if value.type.bits < 32 else value)
        return flight

    def read(self, access: Access) -> Value:
        newer: dict[Place, Piece] = {}
        for each in self.bypassed(access):
            newer.update(split(self.places[each.register], each.values["data"]))
        return self.frame.read(self.places[access.register.name], newer)

    def bypassed(self, access: Access) -> list[Write]:
        """The writes that have not landed, but that reach this reader."""
        writes = (each for each in self.pending if access.bypass and isinstance(each, Write))
        return [each for each in writes if each.due == 0 and each.bypass == access.bypass]

    def advance(self, bundle: Bundle, encoded: bytes) -> list[Jump]:
        """Translate one bundle's time, and return the jumps that take effect after it."""
        for each in [each for each in self._running() if each.request is not None]:
            self._perform(each, Phase.REPLY)
            self._retire(each)
        self._land(before=0)
        for probe in self.probes:
            probe.issued(bundle)

        for index, instruction in enumerate(bundle.instructions):
            if not instruction.is_no_op:
                running = Running(
                    due=_execution_stage(instruction) - 1,
                    text=instruction.text,
                    address=bundle.address,
                    encoded=encoded,
                    index=index,
                )
                self.pending.append(running)
        for each in self._running():
            self._step(each)

        jumps = [each for each in self.pending if isinstance(each, Jump) and each.due == 0]
        self._land(before=1)
        for pending in self.pending:
            pending.due -= 1
        return jumps

    def _running(self) -> list[Running]:
        return [each for each in self.pending if isinstance(each, Running)]

    def _instruction(self, running: Running) -> Instruction:
        return _decode(self.context.isa, running.encoded, running.index)

    def _retire(self, running: Running) -> None:
        self.pending = [each for each in self.pending if each is not running]

    def _step(self, running: Running) -> None:
        writes = self._instruction(running).writes
        if any(each.role == "index" and each.stage == running.stage for each in writes):
            self._perform(running, Phase.COUNT)
        if running.stage == 1:
            self._perform(running, Phase.ISSUE)
        if running.due > 0:
            for access in self._instruction(running).reads:
                if access.stage == running.stage and access.role not in Operation.AT_ISSUE:
                    running.values[access.role] = self.read(access)
                    for probe in self.probes:
                        probe.latched(running, access)
        else:
            self._perform(running, Phase.EXECUTE)
            if running.request is None:
                self._retire(running)
        running.stage += 1

    def _perform(self, running: Running, phase: Phase) -> None:
        instruction = self._instruction(running)
        try:
            phases = meanings(instruction)
            if not phases:
                raise NotModelled(why_unmodelled(instruction) or "this instruction is not modelled")
            if phase in phases:
                operation = Operation(self, running, instruction)
                phases[phase](operation)
                for probe in self.probes:
                    probe.performed(operation, phases[phase])
        except Error as error:
            raise type(error)(f"at {running.address:#x}, `{running.text}`: {error}") from None

    def _land(self, before: int) -> None:
        waiting: list[Pending] = []
        landing: list[Pending] = []
        for each in self.pending:
            (waiting if each.due >= before or isinstance(each, Running) else landing).append(each)
        for each in landing:
            if isinstance(each, Store):
                store(self.frame, each)
            elif isinstance(each, Write):
                places, value = self.places[each.register], each.values["data"]
                self.frame.write(places, self.frame.read(places) | value if each.sticky else value)
        self.pending = waiting
        for probe in self.probes:
            for each in landing:
                probe.landed(each)
