"""Loads a design on a backend, and runs it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from threading import Lock
from types import EllipsisType
from typing import Any

from numpy.typing import DTypeLike, NDArray

from aieplug.arrays import HostBuffers, allocate_array
from aieplug.backend import (
    SIMULATOR,
    Backend,
    Launch,
    Options,
    Session,
    default_backend,
    load_backend,
)
from aieplug.errors import Unfinished, UsageError
from aieplug.formats.binary import Source
from aieplug.formats.buffers import buffer_uses
from aieplug.formats.design import Design, load_design
from aieplug.formats.instructions import Instructions
from aieplug.formats.parameters import Parameter, apply_parameters, resolve_parameters
from aieplug.replay import Replay
from aieplug.result import Result, announced
from aieplug.settings import load_settings


class Runner:
    """A design, loaded on a board or on the simulator.

    `design` is an xclbin or a PDI and `insts` its instruction stream, each a path or bytes.
    `kernel` chooses among an xclbin's kernels, and `elfs` are the cores' programs, for their
    symbols. Without `backend`, AIEPLUG_BACKEND or the project's settings name one, or else it is
    an attached board, or else the simulator. With `checks`, the simulator reports a kernel's
    likely mistakes among a run's warnings.
    """

    def __init__(
        self,
        design: Source,
        insts: Source | None = None,
        *,
        kernel: str | None = None,
        elfs: Iterable[Source] = (),
        backend: str | Backend | None = None,
        checks: bool = False,
    ) -> None:
        settings = load_settings()
        self.timeout = settings.timeout
        self.design: Design = load_design(design, insts, kernel=kernel, elfs=elfs)
        if self.design.instructions is None:
            raise UsageError(
                "the design needs its instruction stream (insts): "
                "none was given, and no .seq file lies beside it"
            )
        self._default_instructions = self._instructions = self.design.instructions
        self._overrides: dict[Parameter, int] = {}
        self.buffer_uses = buffer_uses(self._instructions.commands)
        if not isinstance(backend, Backend):
            backend = load_backend(backend or default_backend(settings))
        self.backend = backend.name
        self._turn = Lock()  # sessions are not thread-safe
        self._runs = 0  # since the design was loaded
        options = Options(settings.device_index, checks)
        self._session: Session | None = backend.open(self.design, options)

    @property
    def session(self) -> Session:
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
        timeout: float | EllipsisType | None = ...,
        progress: Callable[[int], None] | None = None,
        **parameters: int,
    ) -> Result:
        """Run the instruction stream once, updating the arrays in place.

        `timeout` is in seconds: by default `self.timeout`, and None sets no limit. `progress` is
        called now and then with the cycle count. Parameters that are left out take their defaults.
        """
        if timeout is ...:
            timeout = self.timeout
        if timeout is not None and not (isinstance(timeout, float | int | Real) and timeout > 0):
            raise UsageError(f"timeout must be a positive number of seconds, not {timeout!r}")
        with self._turn:
            session = self.session
            instructions = self._instructions_for(parameters)
            self._check_count(len(arrays))
            host = HostBuffers(arrays, self.buffer_uses)
            launch = Launch(host.buffers, instructions, profile, timeout, progress)
            self._runs += 1
            try:
                outcome = session.run(launch)
            except Unfinished as error:
                if self.backend != SIMULATOR:
                    error.replay = Replay(self.design, launch, self.buffer_uses, self._runs)
                self._runs = 0  # the next run loads the design again
                raise
            finally:
                host.copy_back()
        return announced(Result(self.backend, list(outcome.warnings), outcome.profile))

    def reset(self) -> None:
        """Reload the design, forgetting all that earlier runs left in the array."""
        with self._turn:
            self.session.reset()
            self._runs = 0

    def close(self) -> None:
        with self._turn:
            session, self._session = self._session, None
            if session is not None:
                session.close()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _instructions_for(self, given: Mapping[str, object]) -> Instructions:
        values = resolve_parameters(self.design.parameters, given)
        overrides = {each: value for each, value in values.items() if value != each.default}
        if overrides != self._overrides:
            self._instructions = apply_parameters(self._default_instructions, overrides)
            self._overrides = overrides
        return self._instructions

    def _check_count(self, count: int) -> None:
        kernel = self.design.kernel
        if kernel and count > len(self.buffer_uses) and count > kernel.buffer_count:
            raise UsageError(
                f"too many buffers: kernel {kernel.name!r} takes {kernel.buffer_count}, "
                f"and {count} were given"
            )
