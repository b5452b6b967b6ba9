"""What instructions do: one short function each, shared by the instruction sets that agree."""

from . import (  # noqa: F401
    blocks,
    control,
    conversion,
    elementary,
    fifo,
    lanes,
    lookup,
    memory,
    multiply,
    permute,
    ports,
    precision,
    scalar,
)
from .registry import Phase, meanings, why_unmodelled

__all__ = ["Phase", "meanings", "why_unmodelled"]
