"""Refuses, before the work begins, an output that cannot be written or would destroy a file."""

import os
from collections.abc import Iterable
from pathlib import Path

from aieplug.errors import UsageError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    in_use = list(filter(None, inputs))
    for name in filter(None, outputs):
        target = Path(os.path.realpath(name))
        if not target.parent.is_dir() or (target.exists() and not target.is_file()):
            raise UsageError(f"cannot write {name}: not a file in an existing folder")
        if any(_same_file(target, path) for path in in_use):
            raise UsageError(f"{name} is an output, but this run has another use for it")
        in_use.append(target)


def _same_file(target: Path, other: Path) -> bool:
    if target.exists() and other.exists():
        return target.samefile(other)
    return target == Path(os.path.realpath(other))
