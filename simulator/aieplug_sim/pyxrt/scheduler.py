"""Runs a context's commands in order, in the background, under the driver's watchdog.

Time is the simulated device's, so a program's time-outs hold however slow the host is.
"""

import atexit
import math
import os
from dataclasses import dataclass, field
from threading import Condition, Event, Thread
from weakref import WeakSet

from aieplug.backend import Launch, Options, Session
from aieplug.drivers.stand_in import CHECKS_VARIABLE
from aieplug.errors import Error, Hang, NotModelled

from ..backend import Simulator
from .constants import ert_cmd_state as State
from .firmware import Work

WATCHDOG_SECONDS = 2.0

_exiting = Event()
_threads: WeakSet[Thread] = WeakSet()


@dataclass(eq=False)
class Job:
    state: State = State.ERT_CMD_STATE_SUBMITTED
    messages: list[str] = field(default_factory=list)
    error: BaseException | None = None  # a failure of the simulator, for which no state stands
    thread: Thread | None = None
    seen_finished: bool = False

    @property
    def finished(self) -> bool:
        return self.state is not State.ERT_CMD_STATE_SUBMITTED


class Scheduler:
    def __init__(self) -> None:
        self._changed = Condition()
        self._seconds = 0.0  # simulated, in all
        self._last: Job | None = None
        self._session: Session | None = None
        self._loaded: object = None

    def submit(self, work: Work | Error, chained: bool) -> Job:
        """A `chained` command is aborted if the one before it fails in any way."""
        job = Job()
        with self._changed:
            previous, self._last = self._last, job
        if previous and previous.seen_finished:
            previous = None
        job.thread = Thread(target=self._serve, args=(job, work, previous, chained), daemon=True)
        _threads.add(job.thread)
        job.thread.start()
        return job

    def wait(self, job: Job, seconds: float = math.inf) -> None:
        with self._changed:
            end = self._seconds + seconds
            self._changed.wait_for(lambda: job.finished or self._seconds >= end)

    def _serve(self, job: Job, work: Work | Error, previous: Job | None, chained: bool) -> None:
        state = State.ERT_CMD_STATE_ERROR
        try:
            if previous:
                self.wait(previous)
            if previous and _cancels(previous.state, chained):
                state = State.ERT_CMD_STATE_ABORT
            elif isinstance(work, Error):
                raise work
            else:
                job.messages += self._run(work)
                state = State.ERT_CMD_STATE_COMPLETED
        except Hang as error:
            state = State.ERT_CMD_STATE_TIMEOUT
            job.messages.append(f"the run hangs, and ends in {state.name}: {error}")
        except NotModelled as error:
            job.error = error.with_traceback(None)
        except Error as error:
            job.messages.append(f"the run fails, and ends in {state.name}: {error}")
        except Exception as error:  # raised again in the program's thread
            job.error = error
        with self._changed:
            job.state = state
            self._changed.notify_all()

    def _run(self, work: Work) -> list[str]:
        design, start = work.design, self._seconds
        image = design.device, design.pdi or work.instructions.elf
        session, self._session = self._session, None  # a driver rebuilds it after a failure
        if session is None or image != self._loaded:
            options = Options(checks=bool(os.environ.get(CHECKS_VARIABLE)))
            session, self._loaded = Simulator().open(design, options), image

        def progress(cycles: int) -> None:
            seconds = cycles / design.device.clock_hz
            if seconds > WATCHDOG_SECONDS or _exiting.is_set():
                raise Hang(f"the driver's watchdog ends a run after {WATCHDOG_SECONDS:g} s")
            with self._changed:
                self._seconds = start + seconds
                self._changed.notify_all()

        outcome = session.run(Launch(work.buffers, work.instructions, progress=progress))
        self._session = session
        return list(outcome.warnings)


def _cancels(state: State, chained: bool) -> bool:
    if chained:
        return state is not State.ERT_CMD_STATE_COMPLETED
    return state in (State.ERT_CMD_STATE_TIMEOUT, State.ERT_CMD_STATE_ABORT)


@atexit.register
def _stop() -> None:
    """Translated code must not run on while the interpreter frees it."""
    _exiting.set()
    for thread in list(_threads):
        thread.join()
