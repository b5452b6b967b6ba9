"""A project's settings: `[tool.aieplug]` in its pyproject.toml."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aieplug.errors import UsageError

_LARGEST_FILE = 4 << 20


@dataclass(frozen=True, slots=True)
class Settings:
    backend: str | None = None
    device_index: int = 0
    # A board's watchdog ends any run after 2 s, and simulating so long a run can take minutes.
    timeout: float = 600.0


_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "backend": ("a backend's name", lambda value: type(value) is str and value != ""),
    "device_index": ("an integer from 0 up", lambda value: type(value) is int and value >= 0),
    "timeout": (
        "a positive number of seconds",
        lambda value: type(value) in (int, float) and 0 < value < float("inf"),
    ),
}


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("AIEPLUG_CACHE") or platformdirs.user_cache_dir("aieplug"))


def load_settings(folder: Path | None = None) -> Settings:
    """Read the nearest pyproject.toml that has the table, from the working folder upwards."""
    try:
        folder = folder or Path.cwd()
    except FileNotFoundError:  # it has been deleted
        return Settings()
    for path in (each / "pyproject.toml" for each in (folder, *folder.parents)):
        table = _read_table(path) if os.path.isfile(path) else None
        if table is not None:
            return _checked(table, f"{path}: [tool.aieplug]")
    return Settings()


def _read_table(path: Path) -> object:
    import tomli

    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"the limit is {_LARGEST_FILE:,} bytes")
        tools = tomli.loads(path.read_text(encoding="utf-8-sig")).get("tool")
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the settings in {path}: {error}") from None
    return tools.get("aieplug") if isinstance(tools, dict) else None


def _checked(table: object, where: str) -> Settings:
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table")
    for key, value in table.items():
        if key not in _RULES:
            raise UsageError(f"{where} has no setting {key!r}; {_suggestion(key)}")
        wanted, allows = _RULES[key]
        if not allows(value):
            raise UsageError(f"{where} {key} must be {wanted}, not {value!r}")
    return Settings(**table)


def _suggestion(key: str) -> str:
    from difflib import get_close_matches

    close = get_close_matches(key.lower(), _RULES, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(_RULES)}"
