"""What instructions do: one short function each, shared by the instruction sets that agree.

Importing a module binds its functions to mnemonics in the `registry`. `scalar`, `control` and
`ports` cover the scalar side, and the four packages the rest. Two of those share `rounding`.
"""

from . import control, floats, memory, multiply, ports, scalar, vector  # noqa: F401
from .registry import Phase, meanings, why_unmodelled

__all__ = ["Phase", "meanings", "why_unmodelled"]
