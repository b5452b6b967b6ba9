"""What instructions do: one short function each, shared by the instruction sets that agree."""

from . import control, memory, ports, scalar  # noqa: F401
from .registry import Phase, meanings

__all__ = ["Phase", "meanings"]
