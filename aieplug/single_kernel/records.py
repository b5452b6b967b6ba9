"""Packs a run's arguments into a record for each piece, and unpacks what comes back."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aieplug.arch.devices import Device
from aieplug.design.linking import DATA_START
from aieplug.errors import UsageError
from aieplug.single_kernel.arguments import ArrayArgument, Bound, ScalarArgument
from aieplug.single_kernel.caller import Order
from aieplug.single_kernel.fabric import record_rows
from aieplug.single_kernel.memory import ARRIVING, LEAVING, Travel
from aieplug.single_kernel.plan import Plan
from aieplug.single_kernel.signature import REDUCTIONS, Ids

_POINTER_MASK = (1 << 20) - 1
_MOST_PIECES, _MOST_BYTES = 1 << 20, 4 << 30


class _Piece(NamedTuple):
    row: int  # of the records
    round: int
    first: int
    size: int


class Records:
    """The arrays that the design takes, filled from the caller's arguments."""

    def __init__(self, plan: Plan, device: Device) -> None:
        self.plan = plan
        self._arrays = plan.division.arrays
        memory, count = plan.memory, plan.rounds * plan.cores
        size = count * (memory.record_size(*ARRIVING) + memory.record_size(*LEAVING))
        if count > _MOST_PIECES or size > _MOST_BYTES:
            raise UsageError(
                f"the run would have {count:,} pieces in {size:,} bytes, and may have "
                f"{_MOST_PIECES:,} in {_MOST_BYTES >> 30} GB; use larger pieces, or several runs"
            )
        self._rows = record_rows(device, plan.cores, plan.rounds)
        self.arriving = np.zeros((count, memory.record_size(*ARRIVING)), np.uint8)
        self.leaving = np.zeros((count, memory.record_size(*LEAVING)), np.uint8)
        self.resident = np.zeros(memory.record_size(Travel.RESIDENT), np.uint8)
        for piece in self._pieces():
            order = np.array(self._order(piece), "<u4").view(np.uint8)
            self.arriving[piece.row, : len(order)] = order
        for need, array in enumerate(self._arrays):
            self._pack(need, array)

    @property
    def log(self) -> NDArray[np.uint8] | None:
        if not self.plan.log_size:
            return None
        start = self.plan.memory.record_offset(len(self._arrays), *LEAVING)
        return self.leaving[:, start : start + self.plan.log_size]

    @property
    def rows(self) -> list[int]:
        """In the order of their pieces."""
        return [piece.row for piece in self._pieces()]

    def _pieces(self) -> Iterator[_Piece]:
        plan, first = self.plan, 0
        for round, rows in enumerate(self._rows):
            for row in rows:
                count = min(plan.piece, plan.division.size - first)
                yield _Piece(row, round, first, count)
                first += count

    def _order(self, piece: _Piece) -> list[int]:
        plan, has_resident = self.plan, bool(len(self.resident))
        orders = plan.memory.buffers[0].addresses
        order = Order(
            next=DATA_START + orders[(piece.round + 1) % len(orders)],
            takes_resident=has_resident and piece.round == 0,
            frees_resident=has_resident and piece.round == plan.rounds - 1,
            takes_room=plan.memory.record_size(Travel.OUT) > 0,
            has_work=piece.size > 0,
            log=self._address(len(self._arrays), piece) if plan.log_size else 0,
            log_size=plan.log_size,
        )
        return [*order, *(word for x in plan.division.bound for word in self._words(x, piece))]

    def _address(self, need: int, piece: _Piece) -> int:
        return DATA_START + self.plan.memory.address(need, piece.round)

    def _words(self, bound: Bound, piece: _Piece) -> list[int]:
        _, _, first, count = piece
        if isinstance(bound, ScalarArgument):
            words = bound.words()
            return [count, 0][: len(words)] if bound is self.plan.division.length else words
        if isinstance(bound, Ids):
            ids = {Ids.FIRST: first, Ids.COUNT: count, Ids.END: first + count}
            return [count if self.plan.division.counts_from_zero else ids[bound]]
        window = self.plan.window(bound, first, count)
        address = self._address(self._arrays.index(bound), piece)
        return [address + window.anchor - window.origin & _POINTER_MASK]

    def _copies(
        self, need: int, records: NDArray[np.uint8], travels: Sequence[Travel]
    ) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
        """For each piece with work, the bytes of the array and their place in its record."""
        offset = self.plan.memory.record_offset(need, *travels)
        for row, _, first, count in self._pieces():
            if count:
                start, stop, origin, _ = self.plan.window(self._arrays[need], first, count)
                yield slice(start, stop), records[row, offset - origin + start :][: stop - start]

    def _pack(self, need: int, array: ArrayArgument) -> None:
        travel, source = self.plan.travel(need), array.bytes
        if travel is Travel.RESIDENT:
            self.resident[self.plan.memory.record_offset(need, travel) :][: len(source)] = source
        elif travel in ARRIVING:
            later = _neutral(array).view(np.uint8) if array.parameter.reduction else source
            for part, copy in self._copies(need, self.arriving, ARRIVING):
                copy[:], source = source[part], later

    def unpack(self) -> None:
        """Write the results into the caller's arrays."""
        for need, array in enumerate(self._arrays):
            if self.plan.travel(need) not in LEAVING:
                continue
            reduction, flat = array.parameter.reduction, array.flat
            for number, (part, copy) in enumerate(self._copies(need, self.leaving, LEAVING)):
                if reduction and number:
                    REDUCTIONS[reduction](flat, copy.view(flat.dtype), out=flat)
                else:
                    array.bytes[part] = copy
            array.copy_back()


def _neutral(array: ArrayArgument) -> NDArray[Any]:
    """What later pieces start from. Old values may come again where repeating changes nothing."""
    identities = {"add": 0, "xor": 0, "multiply": 1}
    identity = identities.get(array.parameter.reduction or "")
    return array.flat if identity is None else np.full_like(array.flat, identity)
