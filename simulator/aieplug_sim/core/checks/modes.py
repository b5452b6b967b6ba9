"""Finds a function whose results depend on a mode that an earlier one left behind.

A function *leaves* a mode if it returns with it changed, to other than its value after a reset.
That mode is *stale* in every function called later, until it is set again. There an instruction
that uses it is also worked out with the reset value, and reported if the two results differ.
"""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from aieplug.arch.instruction import Access
from aieplug_sim.core.layout import AFTER_RESET, Place, register_places
from aieplug_sim.core.probe import Probe
from aieplug_sim.core.state import CALL_DEPTH, CheckState, check_offset
from aieplug_sim.core.translation.flight import Effect, Jump, Pending, Write
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, concatenate, u8, u32, u64, where

from .findings import Kind, report_if

if TYPE_CHECKING:
    from aieplug_sim.core.translation.pipeline import Pipeline

MODE_BITS = 4
_KINDS = {"crrnd": Kind.STALE_ROUNDING, "crsat": Kind.STALE_SATURATION}
_CALL_BYTES = CheckState.calls.size // CALL_DEPTH


class _Mode(NamedTuple):
    kind: Kind
    after_reset: int
    value: Place
    setter: Place  # the address of the bundle that last set it
    left: Place
    stale: Place

    @property
    def saved(self) -> tuple[Place, ...]:
        return self.value, self.setter, self.left, self.stale


@functools.cache
def _modes(isa_name: str) -> dict[str, _Mode]:
    words = (Place(check_offset("modes") + at, 1) for at in range(0, CheckState.modes.size, 4))
    return {
        name: _Mode(
            _KINDS[name.lower()],
            AFTER_RESET[isa_name].get(name, 0),
            places[0],
            *(next(words) for _ in range(3)),
        )
        for name, places in register_places(isa_name).items()
        if name.lower() in _KINDS
    }


def _data(results: list[Pending]) -> list[Value]:
    """Status flags are no results."""
    plain = (each for each in results if not (isinstance(each, Write) and each.sticky))
    return [each.values["data"].view(u8) for each in plain]


class ModeCheck(Probe):
    def __init__(self, pipeline: "Pipeline") -> None:
        super().__init__(pipeline)
        self._modes = _modes(pipeline.context.isa.name)
        self._used: dict[str, _Mode] = {}
        self._results: list[Pending] = []

    @classmethod
    def guarded(cls, isa_name: str) -> list[Place]:
        return [mode.stale for mode in _modes(isa_name).values()]

    def read(self, op: Operation, role: str, access: Access | None) -> None:
        if role in self._modes:
            self._used[role] = self._modes[role]

    def produced(self, op: Operation, result: Effect) -> None:
        self._results.append(result)
        if isinstance(result, Write) and (mode := self._modes.get(result.register)):
            for place, number in (
                (mode.setter, op.address),
                (mode.left, 0),
                (mode.stale, 0),
            ):
                self.frame.write([place], op.constant(u32, number))

    def performed(self, op: Operation, meaning: Callable[[Operation], None]) -> None:
        frame, used, results = self.frame, self._used, self._results
        self._used, self._results = {}, []
        for name, mode in used.items():
            if results and frame.mode(frame.read([mode.stale]), 1):
                usual = self._results_with(op, meaning, name, mode.after_reset)
                pairs = zip(_data(results), _data(usual), strict=True)
                differs = concatenate([one ^ other for one, other in pairs]).any()
                detail = frame.read([mode.setter]) << MODE_BITS | frame.read([mode.value])
                report_if(frame, op, differs, mode.kind, detail.astype(u64))

    def _results_with(
        self, op: Operation, meaning: Callable[[Operation], None], name: str, value: int
    ) -> list[Pending]:
        """What the instruction would give with another mode. Nothing of it takes effect."""
        pipeline, running = self.pipeline, op.running
        saved = pipeline.probes, pipeline.pending, running.values
        pipeline.probes, pipeline.pending = [], list(pipeline.pending)
        running.values = running.values | {name: op.constant(u32, value)}
        meaning(op)
        results = pipeline.pending[len(saved[1]) :]
        pipeline.probes, pipeline.pending, running.values = saved
        return results

    def landed(self, result: Pending) -> None:
        if not isinstance(result, Jump) or result.kind == "branch":
            return
        depth = self.frame.field(check_offset("depth"))
        before = depth.load(u64)
        after = before + (1 if result.kind == "call" else -1)
        depth.store(after)
        if result.kind == "call":
            for mode, record in self._records(before):
                self._enter(mode, record)
        else:
            for mode, record in self._records(after):
                self._leave(mode, record)

    def _records(self, depth: Value) -> Iterator[tuple[_Mode, list[Value]]]:
        """Where each mode's state is saved by a call from that depth."""
        call = self.frame.field(check_offset("calls")).offset(
            (depth & CALL_DEPTH - 1) * _CALL_BYTES
        )
        words = iter(range(0, _CALL_BYTES, 4))
        for mode in self._modes.values():
            yield mode, [call.offset(next(words)) for _ in mode.saved]

    def _enter(self, mode: _Mode, record: list[Value]) -> None:
        for place, home in zip(mode.saved, record, strict=True):
            home.store(self.frame.read([place]))
        self.frame.write([mode.stale], self.frame.read([mode.left]))

    def _leave(self, mode: _Mode, record: list[Value]) -> None:
        frame = self.frame
        before, setter, left, stale = (home.load(u32) for home in record)
        value = frame.read([mode.value])
        kept = value == before
        frame.write([mode.setter], where(kept, setter, frame.read([mode.setter])))
        frame.write([mode.left], where(kept, left, (value != mode.after_reset).astype(u32)))
        frame.write([mode.stale], where(kept, stale, 0))
