"""Loads a design on a backend, and runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from threading import Lock
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike, NDArray

from aieplug.arrays import HostBuffers, allocate_array, clear_part
from aieplug.backend import (
    SIMULATOR,
    Backend,
    Launch,
    Options,
    Session,
    checked_timeout,
    chosen_backend,
    default_checks,
)
from aieplug.errors import Error, Unfinished, UsageError
from aieplug.formats.binary import Source
from aieplug.formats.buffers import buffer_uses
from aieplug.formats.built import BuiltDesign
from aieplug.formats.design import Design, load_design
from aieplug.formats.instructions import Instructions
from aieplug.formats.parameters import Parameter, apply_parameters, resolve_parameters
from aieplug.formats.versal import load_versal, read_elfs
from aieplug.log import Log, LogDecoder
from aieplug.replay import Replay
from aieplug.result import Result, announced
from aieplug.settings import load_settings
from aieplug.taps import Taps

if TYPE_CHECKING:
    from aieplug.drivers.versal import VersalSession
    from aieplug.drivers.versal_units import Graph, Kernel

_NO_LOG = Log()


class Runner:
    """A design, loaded on a board or on the simulator.

    `design` is an xclbin, a full ELF or a PDI and `insts` its instruction stream, each a path or
    bytes; or it is a design built here.
    `kernel` chooses among its kernels, and `elfs` are the cores' programs, for their names
    and strings. Without `backend`, AIEPLUG_BACKEND or the project's settings name one, or else it
    is an attached board, or else the simulator. With `checks`, the simulator reports a kernel's
    likely mistakes among a run's warnings; they are off unless pytest
    or AIEPLUG_CHECKS=1 turns them on.
    """

    def __init__(
        self,
        design: Source | BuiltDesign,
        insts: Source | None = None,
        *,
        kernel: str | None = None,
        elfs: Iterable[Source] = (),
        backend: str | Backend | None = None,
        checks: bool | None = None,
    ) -> None:
        settings = load_settings()
        self.timeout: float | None = settings.timeout  # for a run that sets none
        self._design: Design | None = None
        self._taps: Taps | None = None
        versal = None if isinstance(design, BuiltDesign) else load_versal(design)
        if not versal:
            self._prepare(load_design(design, insts, kernel=kernel, elfs=elfs))
        elif insts is not None or kernel is not None:
            raise UsageError("a Versal design takes no `insts` or `kernel`")
        backend = chosen_backend(backend, settings)
        self.backend = backend.name
        self._turn = Lock()  # sessions are not thread-safe
        options = Options(settings.device_index, default_checks() if checks is None else checks)
        self._session: Session | VersalSession | None
        if versal:
            self._session = backend.open_versal(replace(versal, elfs=read_elfs(elfs)), options)
            self._session.default_timeout = lambda: self.timeout
        else:
            self._session = backend.open(self.design, options)
            built = self.design.metadata
            if built and (size := built.log_bytes + 2 * built.trace_bytes):
                self._taps = Taps(built, self.buffer(size, "uint8"))

    def _prepare(self, design: Design) -> None:
        if design.instructions is None:
            raise UsageError(
                "the design needs its instruction stream (insts): "
                "none was given, and no .seq file lies beside it"
            )
        self._design = design
        self._default_instructions = self._instructions = design.instructions
        self._overrides: dict[Parameter, int] = {}
        self.buffer_uses = buffer_uses(self._instructions.commands)
        self._decoder = LogDecoder(design)
        self._runs, self._last_log = 0, _NO_LOG  # since the design was loaded

    @property
    def design(self) -> Design:
        if self._design is None:
            raise UsageError(
                "a Versal design has no instruction stream to run: "
                "drive it from Python, with runner.graph() and runner.pl_kernel()"
            )
        return self._design

    @property
    def session(self) -> Any:
        """The backend's own object, for what only that backend offers."""
        if self._session is None:
            raise UsageError("the runner is closed")
        return self._session

    def buffer(self, shape: int | Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        """A zeroed array in the device's memory, which this runner's runs do not copy."""
        with self._turn:
            return allocate_array(self.session.allocate, shape, dtype)

    def run(
        self,
        /,
        *arrays: NDArray[Any],
        profile: bool = False,
        log: NDArray[Any] | None = None,
        trace: NDArray[Any] | None = None,
        timeout: float | EllipsisType | None = ...,
        progress: Callable[[int], None] | None = None,
        **parameters: float,
    ) -> Result:
        """Run the instruction stream once, updating the arrays in place.

        `log` and `trace` are the arrays, or slices of them, that receive printf's records and the
        event trace; each is zeroed first. A design built here needs neither.
        `timeout` is in seconds: by default `self.timeout`, and None sets no limit. `progress` is
        called now and then with the cycle count. Parameters that are left out take their defaults.
        """
        timeout = checked_timeout(self.timeout if timeout is ... else timeout)
        with self._turn:
            session: Session = self.session
            self._check_count(len(arrays))
            instructions = self._instructions_for(parameters)
            if log is not None:
                clear_part("log", log, arrays, self.buffer_uses)
            if trace is not None:
                clear_part("trace", trace, arrays, self.buffer_uses)
                profile = True
            if taps := self._taps:
                instructions = taps.begin(instructions, first=not self._runs)
                arrays, profile = (*arrays, taps.array), profile or taps.traces
                log = taps.log if log is None else log
            host = HostBuffers(arrays, self.buffer_uses)
            launch = Launch(host.buffers, instructions, profile, timeout, progress)
            self._runs += 1
            try:
                try:
                    outcome = session.run(launch)
                finally:
                    host.copy_back()
            except BaseException as error:  # Ctrl-C too makes the next run load the design again
                try:
                    if isinstance(error, Error):
                        self._add_evidence(error, launch, log)
                finally:
                    self._runs, self._last_log = 0, _NO_LOG
                raise
            records = self._last_log = _NO_LOG if log is None else self._decoder.decode(log)
            measured, warnings = outcome.profile, [*host.warnings, *outcome.warnings]
            if trace is None and taps and taps.traces:
                trace = taps.trace(warnings)
            if trace is not None:
                from aieplug.profile.collector import traced_profile

                measured, remarks = traced_profile(self.design, trace, measured)
                warnings += remarks
        return announced(Result(self.backend, warnings, measured, records))

    def graph(self, name: str | None = None) -> Graph:
        """A Versal design's graph of that name, or its only one."""
        from aieplug.drivers.versal_units import graph

        return graph(self._versal_session(), name)

    def pl_kernel(self, name: str | None = None) -> Kernel:
        """A kernel in a Versal design's programmable logic, by its name or its instance's."""
        from aieplug.drivers.versal_units import pl_kernel

        return pl_kernel(self._versal_session(), name)

    def counter(
        self, kind: str, port: str, other: str | None = None, *, size: int = 0
    ) -> AbstractContextManager[Callable[[], int]]:
        """A profiling counter at a Versal design's port. Entering it gives its reader."""
        return self._versal_session().counter(kind, port, other, size=size)

    def reset(self) -> None:
        """Reload the design, forgetting all that earlier runs left in the array."""
        with self._turn:
            self._runs, self._last_log = 0, _NO_LOG
            self.session.reset()

    def close(self) -> None:
        with self._turn:
            session, self._session = self._session, None
            if session is not None:
                session.close()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _versal_session(self) -> VersalSession:
        if self._design:
            raise UsageError(f"this design is for {self._design.device.name}, not for Versal")
        session: VersalSession = self.session
        return session

    def _add_evidence(self, error: Error, launch: Launch, log: NDArray[Any] | None) -> None:
        with suppress(Error):  # a log that cannot be read must not hide the failure
            error.log = self._decoder.decode_stopped(log, self.session.memories(), self._last_log)
        if isinstance(error, Unfinished) and self.backend != SIMULATOR:
            error.replay = Replay(self.design, launch, self.buffer_uses, self._runs)

    def _instructions_for(self, given: Mapping[str, object]) -> Instructions:
        if not (given or self._overrides):
            return self._instructions
        values = resolve_parameters(self.design.parameters, given)
        overrides = {each: value for each, value in values.items() if value != each.default}
        if overrides != self._overrides:
            self._instructions = apply_parameters(self._default_instructions, overrides)
            self._overrides = overrides
        return self._instructions

    def _check_count(self, count: int) -> None:
        kernel, built = self.design.kernel, self.design.metadata
        if built and count != built.arrays:
            raise UsageError(f"the design takes {built.arrays} arrays, and {count} were given")
        if kernel and count > len(self.buffer_uses) and count > kernel.buffer_count:
            raise UsageError(
                f"too many buffers: kernel {kernel.name!r} takes {kernel.buffer_count}, "
                f"and {count} were given"
            )
