"""What a run gives back, on every backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from aieplug.formats.files.output import replace_files

if TYPE_CHECKING:
    from aieplug.log import Log
    from aieplug.profile import Profile


@dataclass(frozen=True, slots=True)
class Result:
    backend: str
    warnings: list[str]
    profile: Profile | None
    log: Log

    def report(self, title: str | None = None) -> str:
        """One self-contained HTML page: the profile, the microcode, the log and the warnings."""
        from aieplug.profile.page import run_page

        return run_page(title, f"a run on {self.backend}", self.profile, self.warnings, self.log)

    def save_report(self, path: str | PathLike[str], title: str | None = None) -> None:
        replace_files({Path(path): self.report(title).encode()})

    def _repr_html_(self) -> str:
        from aieplug.profile.page import framed

        return framed(self.report(), tall=self.profile is not None)


# Each is told of every result. The pytest plugin listens, to show a failed test's logs.
observers: list[Callable[[Result], None]] = []
_IS_DRAFT = ContextVar("is_draft", default=False)


def announced(result: Result) -> Result:
    for observer in () if _IS_DRAFT.get() else observers:
        observer(result)
    return result


@contextmanager
def drafts() -> Iterator[None]:
    """For runs whose results the caller will finish or discard. They are not announced."""
    token = _IS_DRAFT.set(True)
    try:
        yield
    finally:
        _IS_DRAFT.reset(token)
