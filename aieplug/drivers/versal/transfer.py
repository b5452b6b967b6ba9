"""Gets an array to a Versal device and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.arrays import HostBuffers
from aieplug.drivers.versal.api import FROM_DEVICE, TO_DEVICE
from aieplug.drivers.versal.session import BANK_BITS, VersalSession
from aieplug.errors import UsageError


class Transfer:
    """An array that is lent to the device: in place if it lies in a suitable block, else a copy."""

    def __init__(
        self, session: VersalSession, array: NDArray[Any], group: int, whole: bool
    ) -> None:
        """With `whole`, the device takes a block's own address, and no offset."""
        self._api, self._host = session.api, HostBuffers([array], ())
        (self._view,) = self._host.buffers
        self.size = len(self._view)
        if not self.size:
            raise UsageError("an empty array cannot be given to a device")
        block, self.offset = session.block_of(self._view)
        self._staged: tuple[NDArray[np.uint8], NDArray[np.uint8]] | None = None  # and as it was
        if (
            not block
            or block.bank != group & BANK_BITS
            or self.offset % (block.size if whole else 4)
        ):
            copy = session.allocate(self.size, group)
            copy[:] = self._view
            self._staged = copy, self._view.copy()
            block, self.offset = session.block_of(copy)
        assert block
        self.handle = block.handle
        self._sync(TO_DEVICE)

    def finish(self) -> None:
        self._sync(FROM_DEVICE)
        # An unchanged input is left alone, since it may share memory with an output.
        if self._staged and not np.array_equal(*self._staged):
            if not self._view.flags.writeable:
                raise UsageError("the device wrote to an array that is read-only")
            self._view[:] = self._staged[0]
        self._host.copy_back()

    def _sync(self, direction: int) -> None:
        self._api.call("sync a buffer", "xrtBOSync", self.handle, direction, self.size, self.offset)
