"""Dataflow designs, built in Python. docs/designs.md describes them.

- An author describes one with `graph`, `fifos`, `body` and `patterns`.
- `building` turns that into an xclbin and an instruction stream.
- It does so with parts that know nothing of graphs, which `aieplug.single_kernel` uses too:
  `memory` shares out a tile, `lowering` and `rings` make descriptors, `routing` finds ways through
  the switches, `tracing` sets up trace units, `bundles` writes scalar code and `linking` links it.
- All of them write into an `image`, which can also be filled by hand, as in `example`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aieplug.design.body import Buffer, Kernel, Scalar, event, flush_log, loop
    from aieplug.design.fifos import End, Fifo
    from aieplug.design.graph import Graph
    from aieplug.design.patterns import Pattern, tiling
    from aieplug.formats.containers.built import BuiltDesign

__all__ = [
    "Buffer",
    "BuiltDesign",
    "End",
    "Fifo",
    "Graph",
    "Kernel",
    "Pattern",
    "Scalar",
    "event",
    "flush_log",
    "loop",
    "tiling",
]
_HOMES = (
    "formats.containers.built",
    "design.patterns",
    "design.body",
    "design.fifos",
    "design.graph",
)


def __getattr__(name: str) -> Any:
    """On first use, so that a program that needs only an `Image` or the linker starts quickly."""
    for home in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"aieplug.{home}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
