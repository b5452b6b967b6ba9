"""Runs one kernel on NumPy arrays, with no graph to write. See docs/reference/single-kernel.md.

It takes object code from any compiler; `aieplug.kernels` brings it ours. `kernel` leads a run
through the other files, in this order:

- `arguments` checks the call against the `signature`, and `division` finds whether it may be cut.
- `caller` links the kernel with the loop that calls it. `peano` compiles C++ on the AIE API.
- `plan` chooses the pieces, and `buffers` lays one out in a tile.
- `dataflow` builds the design from the parts in `aieplug.design`, and `loaded` keeps it loaded.
- `records` packs the arrays for the run, and unpacks what comes back.
"""

from aieplug.single_kernel.kernel import Kernel
from aieplug.single_kernel.signature import IN, IN_OUT, Array, Footprint, Ids, Scalar

__all__ = ["IN", "IN_OUT", "Array", "Footprint", "Ids", "Kernel", "Scalar"]
