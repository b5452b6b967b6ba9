"""The simulator backend."""

from .backend import Simulator

__all__ = ["Simulator"]
