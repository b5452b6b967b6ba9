"""Kernels, runs and lists of runs."""

from __future__ import annotations

import math
import warnings
import weakref
from contextlib import suppress

from aieplug.errors import DesignError, Error
from aieplug.formats.containers.xclbin import choose_kernel

from . import board
from .buffers import BANK_MASK, bo
from .calls import Handle, Int, Unsigned, as_xrt_errors, convert, overloads, unconvertible
from .constants import Constant, ert_cmd_state
from .contexts import device, hw_context
from .files import module, uuid
from .firmware import Target, Work, interpret
from .memory import Memory, Region
from .messages import caller, warn
from .scheduler import Job

_WRONG_CONTEXT = (
    "Invalid API called for xrt::kernel creation, xrt::hw_context passed is not created"
)


class kernel:
    class cu_access_mode(Constant):
        exclusive = 0
        shared = 1
        none = 2

    exclusive, shared, none = cu_access_mode
    _context: hw_context
    _target: Target
    _banks: dict[int, set[int]] | None  # a full ELF has no connections to check

    def _on_device(self, device: device, uuid: uuid, name: str) -> None:
        message = "kernel(device, uuid, name[, mode]) is deprecated; use kernel(hw_context, name)"
        warnings.warn_explicit(message, DeprecationWarning, *caller())
        self._in_context(hw_context(device, uuid), name)

    def _on_device_in_mode(
        self, device: device, uuid: uuid, name: str, mode: kernel.cu_access_mode
    ) -> None:
        self._on_device(device, uuid, name)

    def _in_context(self, hw_context: hw_context, name: str) -> None:
        self._of_xclbin(hw_context, name, None)

    __init__ = overloads(_on_device_in_mode, _on_device, _in_context)

    def _of_xclbin(self, context: hw_context, name: str, module: module | None) -> None:
        if not (context._xclbin and context._contents):
            raise RuntimeError(f"{_WRONG_CONTEXT} using XCLBIN")
        if module and module._elf._kernels:
            raise RuntimeError("xrt::module passed is created using full ELF")
        with as_xrt_errors():
            found = context._contents.kernel(name.partition(":")[0])
        elf = module._elf._file.data if module else None
        self._context, self._target = context, Target(context._contents.data, found, elf)
        self._banks = context._xclbin._banks(found.name)

    def _of_full_elf(self, context: hw_context, name: str) -> None:
        if context._xclbin:
            raise RuntimeError(f"{_WRONG_CONTEXT} using full ELF")
        with as_xrt_errors():
            kernels = [each for _, each in context._elf_kernels.values()]
            found = choose_kernel(kernels, name, "the context")
        file = context._elf_kernels[found.name][0]._file
        self._context, self._target, self._banks = context, Target(file.data, found), None

    def __call__(self, *arguments: object) -> run:
        started: run = run(self)
        for index, value in enumerate(arguments):
            try:
                started.set_arg(index, value if isinstance(value, bo) else convert(value, Int))
            except (TypeError, IndexError) as error:
                # mlir-aie passes None for the instruction buffer that an ELF replaces.
                if value is not None:
                    why = error if isinstance(error, IndexError) else "it is no bo or 32-bit int"
                    warn(f"XRT drops argument {index} in silence, or crashes: {why}")
        started.start()
        return started

    @overloads
    def group_id(self, index: Int, /) -> int:
        if self._banks is None:
            raise RuntimeError("a full ELF's kernel has no memory groups; use ext.bo")
        return max(self._banks.get(index, [BANK_MASK]))


class run(Handle):
    def _of(self, kernel: kernel, /) -> None:
        self._kernel = kernel
        # As in XRT, a run does not keep its buffers alive.
        self._arguments: dict[int, int | tuple[weakref.ref[Memory], slice]] = {}
        self._job: Job | None = None
        self._listed = False
        self._started_at = caller()

    __init__ = overloads(Handle._empty, _of)
    add_callback = unconvertible

    def _set_buffer(self, index: Int, buffer: bo, /) -> None:
        role, region, banks = self._role(index), buffer._region, self._kernel._banks
        if self._kernel._target.instruction_elf or banks is None:
            self._check_idle("xrt::run::set_arg called while command is still in progress")
        if banks is not None and region.memory.bank not in banks.get(index, ()):
            group = self._kernel.group_id(index)
            warn(
                f"{region.memory.copies.name} is in bank {region.memory.bank}, which {role} is "
                "not connected to; XRT gives the kernel a copy, and results never come back"
            )
            clone = Memory(region.size, region.memory.cacheable, group)
            clone.copies.device[:] = region.on_device
            region.memory.clones.append(clone)
            region = Region(clone, slice(0, region.size))
        self._arguments[index] = weakref.ref(region.memory), region.span

    def _set_scalar(self, index: Int, value: Int, /) -> None:
        self._role(index)
        self._arguments[index] = value

    set_arg = overloads(_set_buffer, _set_scalar)

    def start(self) -> None:
        if self._listed:
            raise RuntimeError("Run object belongs to a runlist and cannot be explicitly started")
        self._submit(chained=False)

    def state(self) -> ert_cmd_state:
        job = self._job
        if job is None:
            return ert_cmd_state.ERT_CMD_STATE_NEW
        state = job.state
        if state is not ert_cmd_state.ERT_CMD_STATE_SUBMITTED and not job.seen_finished:
            job.seen_finished = True
            assert job.thread
            job.thread.join()
            for message in job.messages:
                warn(message)
            if job.error:
                raise job.error
        return state

    def _wait(self) -> ert_cmd_state:
        return self._wait_for(0)

    def _wait_for(self, timeout_ms: Unsigned, /) -> ert_cmd_state:
        if self._job:
            self._kernel._context._scheduler.wait(self._job, timeout_ms / 1000 or math.inf)
        state = self.state()
        running = state is ert_cmd_state.ERT_CMD_STATE_SUBMITTED
        return ert_cmd_state.ERT_CMD_STATE_TIMEOUT if running else state

    wait = overloads(_wait, _wait_for)

    @overloads
    def wait2(self) -> None:
        """Its form with a time-out takes a type that pyxrt cannot convert."""
        if (state := self._wait()) is not ert_cmd_state.ERT_CMD_STATE_COMPLETED:
            raise RuntimeError(f"Command failed to complete successfully ({state.name})")

    def get_ctrl_scratchpad_bo(self) -> bo:
        raise RuntimeError("the stand-in has no control scratchpad memory")

    def __del__(self) -> None:
        job = vars(self).get("_job")
        if job and not job.seen_finished:
            with suppress(ImportError, TypeError):  # the interpreter may be shutting down
                warn(
                    "a run was destroyed before wait() or state() had seen it finish; "
                    "XRT 2.23 and later abort the process here",
                    self._started_at,
                )

    def _role(self, index: int) -> str:
        kernel = self._kernel._target.kernel
        if not 0 <= index < len(kernel.arguments):
            raise IndexError(f"kernel {kernel.name!r} has {len(kernel.arguments)} arguments")
        return f"argument {index} ({kernel.arguments[index]})"

    def _check_idle(self, complaint: str) -> None:
        if self._job and not self._job.seen_finished:
            raise RuntimeError(complaint)

    def _submit(self, chained: bool) -> None:
        self._check_idle("bad command state, can't launch")
        work: Work | Error
        try:
            work = self._work()
        except Error as error:  # the firmware's to find, so it shows in the run's state
            work = error.with_traceback(None)
        self._started_at = caller()
        self._job = self._kernel._context._scheduler.submit(work, chained)

    def _work(self) -> Work:
        arguments: dict[int, Region | int] = {}
        for index, value in self._arguments.items():
            if isinstance(value, int):
                arguments[index] = value
            elif memory := value[0]():
                arguments[index] = region = Region(memory, value[1])
                region.lend(self._role(index))
            else:
                raise DesignError(f"the buffer in {self._role(index)} was freed before the run")
        work, pinned = interpret(self._kernel._target, arguments), board.pinned()
        if pinned and pinned != work.design.device:
            raise DesignError(f"the design is for {work.design.device.name}, not {pinned.name}")
        return work


class runlist(Handle):
    def _in_context(self, hwctx: hw_context) -> None:
        self._context, self._running = hwctx, False
        self._runs: list[run] = []

    __init__ = overloads(Handle._empty, _in_context)

    @overloads
    def add(self, run: run) -> None:
        self._check_idle("adding run objects")
        if run._listed:
            raise RuntimeError("Run object already associated with a runlist")
        if run._kernel._context is not self._context:
            raise RuntimeError("the run belongs to another hardware context than the runlist")
        run._listed = True
        self._runs.append(run)

    def execute(self) -> None:
        self._check_idle("submitting for execution")
        for index, each in enumerate(self._runs):
            each._submit(chained=index > 0)
        self._running = bool(self._runs)

    @overloads
    def wait(self) -> None:
        """Its form with a time-out takes a type that pyxrt cannot convert."""
        if self._running:
            self._running = False
            for state in [each._wait() for each in self._runs]:
                if state is not ert_cmd_state.ERT_CMD_STATE_COMPLETED:
                    raise RuntimeError(f"runlist failed execution ({state.name})")

    def __del__(self) -> None:
        for each in vars(self).get("_runs", ()):
            each._listed = False

    def _check_idle(self, action: str) -> None:
        if self._running:
            raise RuntimeError(f"runlist must be idle before {action}, current state: running")
