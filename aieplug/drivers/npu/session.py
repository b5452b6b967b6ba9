"""A design loaded on a Ryzen AI NPU, through pyxrt."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from aieplug.backend import RELOADED, Launch, Outcome, Session
from aieplug.drivers import host
from aieplug.drivers.npu import binding, unfinished
from aieplug.drivers.npu.flows import Flow, choose_flow
from aieplug.drivers.npu.memory import Argument, Bytes, DeviceMemory
from aieplug.errors import DesignError, DeviceError, Error, Hang, Timeout, UsageError
from aieplug.formats.design import Design
from aieplug.formats.streams.buffers import buffer_uses
from aieplug.formats.streams.instructions import Instructions
from aieplug.profile import Profile

_XRT_ERRORS = RuntimeError, IndexError, ValueError  # as pybind11 translates C++'s exceptions
_RESET_PATIENCE = 60.0  # seconds; a driver's watchdog ends a run well before
_HOST_TIMES_ONLY = (
    "a board gives only host times; for cycles, build the design with tracing and name its trace "
    "buffer with `trace=`, or run it on the backend `sim`"
)
_CAUSES = {
    "err=-2)": "this is how some drivers say that all hardware contexts are in use",
    "err=-5)": "the NPU may be wedged, which reloading the amdxdna module clears",
    "err=-11)": "the limit on locked memory (ulimit -l) may be too low",
}


class NpuSession(Session):
    def __init__(self, design: Design, index: int) -> None:
        if design.instructions is None:
            raise UsageError("the design needs its instruction stream")
        self._design, self._index = design, index
        self._uses = buffer_uses(design.instructions.commands)
        self._xrt = xrt = binding.import_pyxrt()
        self._to_device = xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
        self._from_device = xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE
        self._device = binding.open_device(xrt, index)
        self._memory = DeviceMemory(xrt, self._device, index)
        self._abandoned = self._run = None
        self._bound: tuple[Instructions, list[Argument]] | None = None
        self._intact = False
        try:
            self._flow: Flow = choose_flow(xrt, design, design.instructions, len(self._uses))
            self._check_device()
        except _XRT_ERRORS as error:
            raise _failure("read the design", error) from None
        self.reset()

    def run(self, launch: Launch) -> Outcome:
        deadline = time.monotonic() + (launch.timeout or math.inf)
        warnings = []
        if not self._intact:
            self._reload(deadline)
            warnings.append(RELOADED)
        # The stream names none of the rest, and XRT would crash on them.
        buffers = launch.buffers[: self._flow.slots]
        try:
            arguments = self._bind(launch.instructions, buffers)
            # Outputs too: the NPU is not coherent, and a dirty cache line would overwrite results.
            for (bo, copy, _), buffer in zip(arguments, buffers, strict=True):
                if copy is not None:
                    copy[:] = buffer
                bo.sync(self._to_device)
            start = time.perf_counter()
            state = self._execute(deadline)
            seconds = time.perf_counter() - start
            self._fetch(arguments, buffers, whole=state == unfinished.COMPLETED)
        except _XRT_ERRORS as error:
            raise _failure("run the design", error) from None
        if state != unfinished.COMPLETED:
            raise self._unfinished_error(state, launch.timeout)
        self._intact = True
        if not launch.profile:
            return Outcome(None, warnings)
        profile = Profile(None, {}, seconds, [_HOST_TIMES_ONLY], design=self._design)
        return Outcome(profile, warnings)

    def allocate(self, size: int) -> Bytes:
        try:
            array = np.asarray(self._memory.allocate(size))
        except (*_XRT_ERRORS, MemoryError, TypeError) as error:
            raise _failure(f"allocate {size:,} bytes", error) from None
        array[:] = 0
        return array

    def versions(self) -> dict[str, str]:
        return binding.versions(self._xrt, self._device) | host.driver_versions(self._index)

    def reset(self) -> None:
        self._reload(time.monotonic() + _RESET_PATIENCE)

    def close(self) -> None:
        # The order is XRT's: runs, buffers, kernel, context, device.
        self._abandoned = self._run = self._bound = None
        del self._memory
        self._flow.unload()
        del self._flow, self._device
        unfinished.release_finished()

    def _check_device(self) -> None:
        name = self._device.get_info(self._xrt.xrt_info_device.name)
        found = binding.devices_named(name)
        if self._design.device not in found:
            kind = f"an {found[0].name}" if found else "not a Ryzen AI NPU that aieplug knows"
            raise UsageError(
                f"the design is for {self._design.device.name}, but device {self._index} "
                f"({name!r}) is {kind}; the backend `sim` needs no board"
            )

    def _reload(self, deadline: float) -> None:
        """Only a new context loads the design again."""
        self._intact = False
        try:
            # It could still write to the buffers that the next run uses.
            if self._abandoned is not None and unfinished.wait(self._abandoned, deadline) is None:
                raise Timeout("time ran out in waiting for the last run, which is still going")
            self._abandoned = self._run = self._bound = None
            unfinished.release_finished()
            self._flow.unload()
            self._flow.load(self._device)
        except _XRT_ERRORS as error:
            raise _failure("load the design", error) from None
        self._intact = True

    def _bind(self, instructions: Instructions, buffers: Sequence[Bytes]) -> list[Argument]:
        arguments, bound = self._memory.arguments(buffers), self._bound
        if bound is None or bound[0] is not instructions or bound[1] is not arguments:
            self._run = self._bound = None
            self._run = self._flow.prepare(instructions, [each.bo for each in arguments])
            self._bound = instructions, arguments
        return arguments

    def _execute(self, deadline: float) -> int | None:
        run: Any = self._run
        self._intact, state = False, None
        try:
            run.start()
            state = unfinished.wait(run, deadline)
        except _XRT_ERRORS:
            # XRT's own failure: this run may never report a state, so nothing will wait for it.
            unfinished.keep(run, (self._bound, self._flow.resources()))
            raise
        except BaseException:
            self._abandon(run)
            raise
        if state is None:
            self._abandon(run)
        return state

    def _abandon(self, run: Any) -> None:
        unfinished.keep(run, (self._bound, self._flow.resources()))
        self._abandoned = run

    def _fetch(self, arguments: list[Argument], buffers: Sequence[Bytes], whole: bool) -> None:
        """After a failure, pure outputs still come back, for they may hold a log or a trace."""
        for index, (bo, copy, _) in enumerate(arguments):
            if whole or (index < len(self._uses) and not self._uses[index].read):
                bo.sync(self._from_device)
                if copy is not None and buffers[index].flags.writeable:
                    buffers[index][:] = copy

    def _unfinished_error(self, state: int | None, timeout: float | None) -> Error:
        if state is None:
            return Timeout(
                f"time ran out after {timeout:g} s; "
                "the NPU goes on until the design ends or the driver's watchdog stops it"
            )
        if state == unfinished.TIMEOUT:
            return Hang(
                "the driver's watchdog ended the run: the design hangs, or needs more than the "
                "2 s allowed (amdxdna's parameter tdr_timeout_ms, or timeout_in_sec)"
            )
        if state == unfinished.ABORT:
            return Hang(
                "the driver aborted the run: the design hangs, or, if every design does this, "
                f"the firmware does not match the driver; {binding.ADVICE}"
            )
        name = self._xrt.ert_cmd_state(state).name
        return DesignError(f"the NPU's firmware refused or failed the run ({name})")


def _failure(action: str, error: BaseException) -> DeviceError:
    causes = [cause for code, cause in _CAUSES.items() if code in str(error)]
    return DeviceError("; ".join([f"XRT failed to {action}: {error}", *causes, binding.ADVICE]))
