"""Runs a plan's design. The simulator keeps the latest few loaded, for the calls that follow.

A board keeps none: it has few hardware contexts, and other programs need them.
"""

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aieplug.arch.devices import Device
from aieplug.backend import SIMULATOR, Backend
from aieplug.cache import kept
from aieplug.design.linking import Program
from aieplug.log import LogDecoder
from aieplug.result import Result
from aieplug.runner import Runner
from aieplug.single_kernel import caller
from aieplug.single_kernel.dataflow import SPILL_BYTES, Outline, build
from aieplug.single_kernel.plan import Plan
from aieplug.single_kernel.records import Records

_MOST_KEPT = 8


class Conditions(NamedTuple):
    device: Device
    backend: Backend
    checks: bool
    profile: bool
    timeout: float | None


class _Loaded:
    def __init__(self, outline: Outline, program: Program, conditions: Conditions) -> None:
        xclbin, instructions = _built(outline, program)
        backend, checks = conditions.backend, conditions.checks
        self.runner = Runner(
            xclbin, instructions, elfs=[program.elf], backend=backend, checks=checks
        )
        self._outline, self._decoder = outline, LogDecoder(self.runner.design)
        # The checks must find no value that an earlier run left, and a kernel none of its own.
        self._must_forget = checks or caller.has_variables(program)
        self._rounds, self._has_warned = 0, False  # since loading

    def run(self, plan: Plan, conditions: Conditions) -> tuple[Result, Records]:
        outline, profile = self._outline, conditions.profile
        # A profile's cycles and a warning that is given once should not depend on earlier runs.
        if self._rounds and (self._must_forget or self._has_warned or profile):
            self.runner.reset()
            self._rounds = 0
        records = Records(plan, outline.columns, self._rounds)
        arrays, trace = [records.arriving, records.leaving, records.resident], None
        if outline.traced:
            arrays.append(np.zeros(outline.trace_size + SPILL_BYTES, np.uint8))
            trace = arrays[-1][: outline.trace_size]
        result = self.runner.run(
            *arrays, log=records.log, trace=trace, profile=profile, timeout=conditions.timeout
        )
        self._rounds, self._has_warned = self._rounds + plan.rounds, bool(result.warnings)
        if records.log is not None and plan.cores > 1:  # whose records lie by column, and not by id
            result = replace(result, log=self._decoder.decode(records.log[records.rows]))
        return result, records


# The oldest first. A run takes its design out, so no two threads share one, and none that failed
# comes back.
_idle: dict[object, _Loaded] = {}


def run(plan: Plan, program: Program, conditions: Conditions) -> tuple[Result, Records]:
    """This leaves the caller's arrays alone, so it can be repeated."""
    is_simulated = conditions.backend.name == SIMULATOR
    traced = conditions.profile and not is_simulated  # the simulator counts by itself
    outline = Outline(conditions.device, plan.memory, plan.cores, plan.rounds, traced)
    key = outline, program, type(conditions.backend), conditions.checks
    loaded = _idle.pop(key, None) or _Loaded(outline, program, conditions)
    with ExitStack() as closing:
        closing.enter_context(loaded.runner)
        outcome = loaded.run(plan, conditions)
        if is_simulated:
            closing.pop_all()
            _keep(key, loaded)
    return outcome


def _keep(key: object, loaded: _Loaded) -> None:
    _idle[key] = loaded
    for oldest in list(_idle.copy())[:-_MOST_KEPT]:
        with suppress(KeyError):  # another thread took it
            _idle.pop(oldest).runner.close()


@lru_cache(32)
def _built(outline: Outline, program: Program) -> tuple[bytes, bytes]:
    def make() -> tuple[bytes, bytes]:
        image = build(outline, program)
        return image.xclbin(), image.instructions()

    return kept("design", (outline, program.elf), make)
