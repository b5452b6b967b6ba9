"""What a run gives back, on every backend."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aieplug.log import Log
    from aieplug.profile import Profile


@dataclass(frozen=True, slots=True)
class Result:
    backend: str
    warnings: list[str]
    profile: Profile | None
    log: Log


# Each is told of every result. The pytest plugin listens, to show a failed test's logs.
observers: list[Callable[[Result], None]] = []


def announced(result: Result) -> Result:
    for observer in observers:
        observer(result)
    return result
