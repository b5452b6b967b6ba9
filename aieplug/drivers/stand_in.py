"""Puts a stand-in, found by its entry point, in the place of XRT's `pyxrt`."""

import os
import sys
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from aieplug.errors import UsageError

ENTRY_POINT_GROUP = "aieplug.stand_ins"
DEVICE_VARIABLE = "AIEPLUG_DEVICE"
CHECKS_VARIABLE = "AIEPLUG_STAND_IN_CHECKS"  # set, so that child processes see it

T = TypeVar("T")

_CHILD_PATH = Path(__file__).with_name("stand_in_path")


class _Finder:
    """Also answers for a copy of pyxrt inside a package, such as Riallto ships."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name.endswith(".pyxrt") and name != sys.modules["pyxrt"].__name__:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules["pyxrt"]


def install(device: str | None = None) -> None:
    """For the rest of this process, and for the Python processes that it starts.

    Without `device`, the stand-in presents the one that the program's design needs.
    """
    from importlib.metadata import entry_points

    found = entry_points(group=ENTRY_POINT_GROUP)
    if "pyxrt" not in found.names:
        raise UsageError("no stand-in for pyxrt is installed; reinstall aieplug")
    module = sys.modules["pyxrt"] = found["pyxrt"].load()
    sys.modules["pyxrt.ext"] = module.ext
    sys.meta_path.insert(0, _Finder())
    if device:
        os.environ[DEVICE_VARIABLE] = device
    path = [str(_CHILD_PATH), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, path)))


@contextmanager
def installed(device: str | None = None) -> Iterator[ModuleType]:
    """As `install`, until the block ends."""
    modules = {name: sys.modules.get(name) for name in ("pyxrt", "pyxrt.ext")}
    variables = {name: os.environ.get(name) for name in ("PYTHONPATH", DEVICE_VARIABLE)}
    install(device)
    finder = sys.meta_path[0]
    try:
        yield sys.modules["pyxrt"]
    finally:
        sys.meta_path.remove(finder)
        _restore(sys.modules, modules)
        _restore(os.environ, variables)


def _restore(mapping: MutableMapping[str, T], saved: Mapping[str, T | None]) -> None:
    for name, value in saved.items():
        if value is None:
            mapping.pop(name, None)
        else:
            mapping[name] = value
