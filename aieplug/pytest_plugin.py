"""Choose where tests run. Turn it on with `pytest_plugins = ["aieplug.pytest_plugin"]`."""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import pytest

import aieplug
from aieplug.arch.devices import DEVICES
from aieplug.backend import (
    BACKEND_VARIABLE,
    CHECKS_VARIABLE,
    SIMULATOR,
    Options,
    backend_names,
    default_backend,
    load_backend,
)
from aieplug.errors import Error
from aieplug.result import Result, observers
from aieplug.settings import cache_folder, load_settings
from aieplug.text import plain, plain_lines

if TYPE_CHECKING:
    from aieplug.log import Log
    from aieplug.runner import Runner

_BACKENDS = pytest.StashKey[list[str]]()
_OPTIONS = pytest.StashKey[Options]()
_RESULTS = pytest.StashKey[deque[Result]]()
_RUNS_SHOWN, _LINES_SHOWN = 8, 200  # the last of each


class KernelWarning(UserWarning):
    """One of `Result.warnings`."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aieplug")
    group.addoption(
        "--backend",
        metavar="NAME",
        help="where designs run: sim, xrt, several with commas, or all "
        "(default: AIEPLUG_BACKEND, the settings, an attached board, or sim)",
    )
    group.addoption(
        "--no-kernel-checks",
        action="store_true",
        help="leave the simulator's checks off",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "aie(board=False, device=None): the test needs a board, or a device such as 'npu2'",
    )
    try:
        settings = load_settings()
        given = config.getoption("backend") or default_backend(settings)
        names = backend_names() if given == "all" else [name.strip() for name in given.split(",")]
        for name in names:
            load_backend(name)
    except Error as error:
        raise pytest.UsageError(str(error)) from None
    config.stash[_BACKENDS] = list(dict.fromkeys(names))
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    environment.setenv(CHECKS_VARIABLE, "0" if config.getoption("no_kernel_checks") else "1")
    if config.getoption("backend") and len(names) == 1:
        # Otherwise a Runner or a kernel that names no backend would pass on another one.
        environment.setenv(BACKEND_VARIABLE, names[0])
    config.stash[_OPTIONS] = Options(settings.device_index)
    config.stash[_RESULTS] = deque(maxlen=_RUNS_SHOWN)


def pytest_report_header(config: pytest.Config) -> str:
    return f"aieplug backend: {', '.join(config.stash[_BACKENDS])}"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    names = metafunc.config.stash[_BACKENDS]
    marks = metafunc.definition.iter_markers("parametrize")
    chooses_its_own = any("backend" in _argument_names(*mark.args, **mark.kwargs) for mark in marks)
    if len(names) > 1 and "backend" in metafunc.fixturenames and not chooses_its_own:
        metafunc.parametrize("backend", names, indirect=True, scope="session")


def _argument_names(argnames: str | list[str], *_: object, **__: object) -> list[str]:
    return argnames.replace(",", " ").split() if isinstance(argnames, str) else argnames


def _own_backend(item: pytest.Item) -> str | None:
    callspec = getattr(item, "callspec", None)
    named = callspec and callspec.params.get("backend")
    return named if named in backend_names() else None


def _backends_of(item: pytest.Item) -> list[str]:
    return [name] if (name := _own_backend(item)) else item.config.stash[_BACKENDS]


def _devices(name: str, config: pytest.Config) -> tuple[str, ...]:
    """A board that is missing fails the test: a skip would pass for a run on hardware."""
    try:
        return load_backend(name).devices(config.stash[_OPTIONS])
    except Error as error:
        problem = f"backend {name!r} cannot run tests: {error}"
    pytest.fail(problem, pytrace=False)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for mark in item.iter_markers("aie"):
        _require(item, *mark.args, **mark.kwargs)


def _require(item: pytest.Item, *, board: bool = False, device: str | None = None) -> None:
    known = (*DEVICES, "versal")
    if device not in (None, *known):
        pytest.fail(f"there is no device {device!r}; choose {', '.join(known)}", pytrace=False)
    names = [name for name in _backends_of(item) if not (board and name == SIMULATOR)]
    if not names:
        pytest.skip("needs a board, and the backend is the simulator")
    devices = sorted({each for name in names for each in _devices(name, item.config)})
    if device and device not in devices:
        pytest.skip(f"needs {device}, and backend {names[0]} has {', '.join(devices)}")


def _turn_on_board(item: pytest.Item) -> AbstractContextManager[object]:
    """Workers, and other pytest runs with the same cache folder, take a board one at a time."""
    uses_one = "backend" in getattr(item, "fixturenames", ()) or item.get_closest_marker("aie")
    if not uses_one or _backends_of(item) == [SIMULATOR]:
        return nullcontext()
    from filelock import FileLock

    index = item.config.stash[_OPTIONS].device_index
    try:
        return FileLock(cache_folder() / f"board-{index}.lock").acquire()
    except (OSError, RuntimeError) as error:  # the second means that there is no home folder
        raise pytest.UsageError(
            f"cannot make the lock by which tests take turns on the board ({plain(error)}): "
            "set AIEPLUG_CACHE to a folder that you can write"
        ) from None


def _level_of_the_test() -> int:
    """The caller's `stacklevel` for the test's call to a runner's or a kernel's `run`."""
    stack = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in stack)
    return len(list(takewhile(lambda name: name.startswith("aieplug."), modules)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    results = item.config.stash[_RESULTS]
    results.clear()

    def observe(result: Result) -> None:
        results.append(result)
        for warning in result.warnings:
            warnings.warn(warning, KernelWarning, stacklevel=_level_of_the_test())

    observers.append(observe)
    try:
        with _turn_on_board(item), pytest.MonkeyPatch.context() as environment:
            if name := _own_backend(item):
                environment.setenv(BACKEND_VARIABLE, name)
            return (yield)
    finally:
        observers.remove(observe)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        results = item.config.stash[_RESULTS]
        logs = [result.log for result in results]
        if call.excinfo and isinstance(call.excinfo.value, Error):
            logs.append(call.excinfo.value.log)
        sections = {
            "Kernel log": [line for log in logs if log for line in _last_lines(log)],
            "Kernel warnings": [plain_lines(x) for result in results for x in result.warnings],
        }
        report.sections += [(title, "\n".join(lines)) for title, lines in sections.items() if lines]
    return report


def _last_lines(log: Log) -> list[str]:
    lines = log.lines()
    left_out = len(lines) - _LINES_SHOWN
    return [f"({left_out:,} earlier lines)", *lines[left_out:]] if left_out > 0 else lines


@pytest.fixture(scope="session")
def backend(request: pytest.FixtureRequest) -> str:
    """The name to give `Runner` as its backend."""
    name: str = getattr(request, "param", request.config.stash[_BACKENDS][0])
    _devices(name, request.config)
    return name


@pytest.fixture
def open_runner(backend: str) -> Iterator[Callable[..., Runner]]:
    """`Runner` on the chosen backend. Each is closed when the test ends."""
    defaults: dict[str, Any] = {"backend": backend}
    with ExitStack() as stack:
        yield lambda *files, **options: stack.enter_context(
            aieplug.Runner(*files, **defaults | options)
        )
