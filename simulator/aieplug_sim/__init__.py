"""The simulator backend."""

from .backend import Simulator
from .debugger import Debugger

__all__ = ["Debugger", "Simulator"]
