"""The room of the disk cache that holds host code."""

import functools
from collections.abc import Callable
from pathlib import Path

import llvmlite
from llvmlite import binding as llvm

import aieplug
from aieplug import cache

# All that goes into host code: the simulator, and the parts of the library that give it constants.
SOURCES = (
    Path(__file__).parents[1],
    *(Path(aieplug.__file__).parent / part for part in ("arch", "formats/trace")),
)


@functools.cache
def _room() -> str:
    """Changes with anything that changes the code we would generate."""
    host = [
        llvmlite.__version__,
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    ]
    return f"code-{cache.version_of(SOURCES, host)}"


def read(shelf: str) -> list[bytes]:
    return cache.read(_room(), shelf)


def write(shelf: str, item: bytes) -> None:
    cache.write(_room(), shelf, item)


def cached(shelf: str, make: Callable[[], bytes]) -> bytes:
    """The item on a shelf that holds only one, made now if it is not there."""
    for item in read(shelf):
        return item
    item = make()
    write(shelf, item)
    return item
