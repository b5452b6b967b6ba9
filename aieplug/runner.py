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
    RELOADED,
    SIMULATOR,
    Backend,
    Launch,
    Options,
    Outcome,
    Session,
    checked_timeout,
    chosen_backend,
    default_checks,
)
from aieplug.errors import Error, Unfinished, UsageError
from aieplug.formats.code.elf import read_elfs
from aieplug.formats.containers.built import BuiltDesign
from aieplug.formats.containers.versal import load_versal
from aieplug.formats.design import Design, load_design
from aieplug.formats.files.binary import Source
from aieplug.formats.streams.buffers import buffer_uses
from aieplug.formats.streams.instructions import Instructions
from aieplug.formats.streams.parameters import Parameter, apply_parameters, resolve_parameters
from aieplug.formats.streams.riallto import holds_port_numbers
from aieplug.log import Log, LogDecoder
from aieplug.replay import Replay
from aieplug.result import Result, announced
from aieplug.settings import load_settings
from aieplug.taps import Taps

if TYPE_CHECKING:
    from aieplug.drivers.versal.graph import Graph
    from aieplug.drivers.versal.pl_kernel import Kernel
    from aieplug.drivers.versal.session import VersalSession

_NO_LOG = Log()


class Runner:
    """A design, loaded on a board or on the simulator.

    `design` is an xclbin, a full ELF or a PDI and `insts` its instruction stream, each a path or
    bytes; or it is a design built here.
    `kernel` chooses among its kernels, and `elfs` are the cores' programs, for their names
    and strings. Without `backend`, AIEPLUG_BACKEND or the project's settings name one, or else it
    is an attached board, or else the simulator. With `checks`, the simulator reports a kernel's
    likely mistakes among a run's warnings; they are off unless pytest or AIEPLUG_CHECKS=1 turns
    them on.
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
        self._runs, self._last_log = 0, _NO_LOG  # since the design was loaded
        self._cut_short = False  # the last run or reset was, so the array's state is not known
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
        if not design.parameters and holds_port_numbers(design.kernel, design.instructions):
            raise UsageError(
                "this Riallto application needs its .json: its stream has port numbers where the "
                "parameters' values belong. Give the xclbin by its path, with the .json beside "
                "it under the same name"
            )
        self._design = design
        self._default_instructions = design.instructions
        # The last parameters that differed from their defaults, and the stream that has them.
        self._patched: tuple[dict[Parameter, int], Instructions] = {}, design.instructions
        self.buffer_uses = buffer_uses(design.instructions.commands)
        self._decoder = LogDecoder(design)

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
            warnings = self._recover() if self._cut_short else []
            if taps := self._taps:
                instructions = taps.begin(instructions, first=not self._runs)
                arrays, profile = (*arrays, taps.array), profile or taps.traces
                log = taps.log if log is None else log
            host = HostBuffers(arrays, self.buffer_uses)
            launch = Launch(host.buffers, instructions, profile, timeout, progress)
            outcome = self._launch(session, launch, host, log)
            records = self._last_log = _NO_LOG if log is None else self._decoder.decode(log)
            warnings += (*host.warnings, *outcome.warnings)
            if trace is None and taps and taps.traces:
                trace = taps.trace(warnings)
            measured = outcome.profile
            if trace is not None:
                from aieplug.profile.collector import traced_profile

                measured, remarks = traced_profile(self.design, trace, measured)
                warnings += remarks
        return announced(Result(self.backend, warnings, measured, records))

    def graph(self, name: str | None = None) -> Graph:
        """A Versal design's graph of that name, or its only one."""
        from aieplug.drivers.versal.graph import open_graph

        return open_graph(self._versal_session(), name)

    def pl_kernel(self, name: str | None = None) -> Kernel:
        """A kernel in a Versal design's programmable logic, by its name or its instance's."""
        from aieplug.drivers.versal.pl_kernel import open_pl_kernel

        return open_pl_kernel(self._versal_session(), name)

    def counter(
        self, kind: str, port: str, other: str | None = None, *, size: int = 0
    ) -> AbstractContextManager[Callable[[], int]]:
        """A profiling counter at a Versal design's port. Entering it gives its reader."""
        return self._versal_session().counter(kind, port, other, size=size)

    def reset(self) -> None:
        """Reload the design, forgetting all that earlier runs left in the array."""
        with self._turn:
            self._reload()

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

    def _launch(
        self, session: Session, launch: Launch, host: HostBuffers, log: NDArray[Any] | None
    ) -> Outcome:
        self._cut_short = True
        self._runs += 1
        try:
            try:
                outcome = session.run(launch)
            finally:
                host.copy_back()
        except Error as error:
            self._add_evidence(error, launch, log)
            raise
        self._cut_short = False
        return outcome

    def _recover(self) -> list[str]:
        """A session reloads by itself if it was cut short, but we cannot tell whether it was.

        A traced design's stream depends on that, so such a design is loaded again here.
        """
        if self._taps and self._taps.traces:
            self._reload()
            return [RELOADED]
        self._runs, self._last_log, self._cut_short = 0, _NO_LOG, False
        return []

    def _reload(self) -> None:
        self._cut_short = True
        self._runs, self._last_log = 0, _NO_LOG
        self.session.reset()
        self._cut_short = False

    def _add_evidence(self, error: Error, launch: Launch, log: NDArray[Any] | None) -> None:
        with suppress(Error):  # a log that cannot be read must not hide the failure
            error.log = self._decoder.decode_stopped(log, self.session.memories(), self._last_log)
        if isinstance(error, Unfinished) and self.backend != SIMULATOR:
            error.replay = Replay(self.design, launch, self.buffer_uses, self._runs)

    def _instructions_for(self, given: Mapping[str, object]) -> Instructions:
        if not given:
            return self._default_instructions
        values = resolve_parameters(self.design.parameters, given)
        overrides = {each: value for each, value in values.items() if value != each.default}
        if not overrides:
            return self._default_instructions
        if overrides != self._patched[0]:
            self._patched = overrides, apply_parameters(self._default_instructions, overrides)
        return self._patched[1]

    def _check_count(self, count: int) -> None:
        kernel, built = self.design.kernel, self.design.metadata
        if built and count != built.arrays:
            raise UsageError(f"the design takes {built.arrays} arrays, and {count} were given")
        if kernel and count > len(self.buffer_uses) and count > kernel.buffer_count:
            raise UsageError(
                f"too many buffers: kernel {kernel.name!r} takes {kernel.buffer_count}, "
                f"and {count} were given"
            )
