"""Selects vector IR for AIE2 and AIE2P. docs/vectorising.md says what each operation costs."""

from aieplug.compiler.backend.vector.cost import code_size, loop_cycles
from aieplug.compiler.backend.vector.selector import VectorSelector
from aieplug.compiler.backend.vector.support import selectable

__all__ = ["VectorSelector", "code_size", "loop_cycles", "selectable"]
