"""Runs one kernel on NumPy arrays, with no graph to write. docs/single-kernel.md describes it."""

from aieplug.single_kernel.kernel import Kernel
from aieplug.single_kernel.signature import IN, IN_OUT, Array, Footprint, Ids, Scalar

__all__ = ["IN", "IN_OUT", "Array", "Footprint", "Ids", "Kernel", "Scalar"]
