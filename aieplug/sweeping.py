"""`aieplug.sweep`: evaluates many candidates, here or on any executor."""

import io
import linecache
import marshal
import pickle
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from numbers import Real
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle

from aieplug.errors import Error, UsageError
from aieplug.profile.roofline import DesignPoint
from aieplug.result import Result

Key = Callable[[Any], Any]


@dataclass(frozen=True)
class Trial:
    """A candidate and what it gave: a `value`, or else the `reason` why it failed."""

    candidate: Any
    value: Any = None
    reason: str | None = None
    traceback: str | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.reason is None


class Trials(list[Trial]):
    """In the order of the candidates."""

    def ranked(self, key: Key | None = None) -> "Trials":
        """The least `key(value)` first, by default the fewest cycles, and failures last."""
        cost = key or _cycles
        passed = sorted((each for each in self if each.ok), key=lambda each: cost(each.value))
        return Trials([*passed, *(each for each in self if not each.ok)])

    def best(self, key: Key | None = None) -> Trial:
        if not any(each.ok for each in self):
            first = f"; the first failed with {self[0].reason}" if self else ""
            raise UsageError(f"none of the {len(self):,} candidates succeeded{first}")
        return self.ranked(key)[0]

    def values(self) -> list[Any]:
        """Of the trials that succeeded."""
        return [each.value for each in self if each.ok]


def sweep(
    evaluate: Callable[[Any], Any], candidates: Iterable[Any], executor: Executor | None = None
) -> Trials:
    """Call `evaluate` on each candidate. One that raises is kept, with its reason.

    On an executor, each call gets its own copy of the function, its arrays and its candidate.
    """
    if not callable(evaluate) or not isinstance(candidates, Iterable):
        raise UsageError("sweep takes a function, and then the candidates to call it on")
    if executor is None:
        return Trials(_tried(evaluate, each) for each in candidates)
    if not isinstance(executor, Executor):
        raise UsageError(
            f"sweep needs a concurrent.futures.Executor, not a {type(executor).__name__}; "
            "a Dask client gives one with client.get_executor()"
        )
    candidates = list(candidates)
    function, parcels = _packed(evaluate), list(map(_packed, candidates))
    futures: list[Future[_Parcel]] = []
    try:
        futures.extend(executor.submit(_work, function, each) for each in parcels)
        return Trials(map(_collected, futures, candidates))
    finally:
        for future in futures:  # after Ctrl-C, those that have not started
            if not future.done():
                future.cancel()


def _cycles(value: Any) -> Any:
    match value:
        case DesignPoint():
            return value.cycles or value.least_cycles
        case Result(profile=profile) if profile and profile.cycles:
            return profile.cycles
        case Real():
            return value
    raise UsageError(f"this {type(value).__name__} has no cycles to rank it by: give key=")


def _tried(evaluate: Callable[[Any], Any], candidate: Any) -> Trial:
    try:
        return Trial(candidate, evaluate(candidate))
    except Exception as error:
        return _failure(candidate, error)


def _failure(candidate: Any, error: Exception) -> Trial:
    """Only text is kept, since not every exception survives pickling."""
    is_foreseen = isinstance(error, Error)
    story = None if is_foreseen else "".join(traceback.format_exception(error))
    return Trial(candidate, reason=f"{type(error).__name__}: {error}", traceback=story)


class _Parcel(NamedTuple):
    """Kernels are compiled from their text, which a worker may have no file for."""

    pickled: bytes
    sources: dict[str, list[str]]

    def opened(self) -> Any:
        for file, lines in self.sources.items():
            if linecache.getlines(file) != lines:
                linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
        return pickle.loads(self.pickled)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, CodeType):
            return super().reducer_override(value)
        self.sources[value.co_filename] = linecache.getlines(value.co_filename)
        return marshal.loads, (marshal.dumps(value),)  # cloudpickle would drop the file's name


def _packed(value: Any) -> _Parcel:
    content = io.BytesIO()
    packer = _Packer(content)
    try:
        packer.dump(value)
    except Exception as error:  # an object's own __reduce__ may raise anything
        raise UsageError(
            f"something cannot be sent to or from a worker ({error}); "
            "keep runners and open files inside the function"
        ) from None
    return _Parcel(content.getvalue(), packer.sources)


def _work(function: _Parcel, candidate: _Parcel) -> _Parcel:
    trial = _tried(function.opened(), candidate.opened())
    return _packed(replace(trial, candidate=None))


def _collected(future: Future[_Parcel], candidate: Any) -> Trial:
    try:
        trial: Trial = future.result().opened()
    except Exception as error:  # the worker died, or its value cannot be pickled
        return _failure(candidate, error)
    return replace(trial, candidate=candidate)
