"""Packs a run's arguments into a record for each piece, and unpacks what comes back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.design.linking import DATA_START
from aieplug.design.memory import ALIGNMENT
from aieplug.single_kernel.arguments import ArrayArgument, Bound, ScalarArgument
from aieplug.single_kernel.buffers import ARRIVING, LEAVING, Travel
from aieplug.single_kernel.caller import Order
from aieplug.single_kernel.dataflow import Column
from aieplug.single_kernel.plan import Plan
from aieplug.single_kernel.signature import REDUCTIONS, Ids

Numbers = NDArray[np.int64]  # one for each piece
_POINTER_MASK = (1 << 20) - 1
_IDENTITIES = {"add": 0, "xor": 0, "multiply": 1}


class _Windows:
    """The bytes of an array that each piece has: from `start` up to `stop`.

    `origin` is the byte at the start of its buffer, and `anchor` the one that its pointer names.
    """

    def __init__(self, array: ArrayArgument, first: Numbers, count: Numbers, rebased: bool) -> None:
        size, footprint = array.flat.nbytes, array.parameter.cut_by
        self.start = self.anchor = np.zeros_like(first)
        self.stop = self.start + size
        if footprint:
            self.start, self.stop = np.minimum(np.maximum(footprint.span(first, count), 0), size)
            if rebased:
                self.anchor = footprint.stride * first
        self.origin = self.start - (self.start - self.anchor) % ALIGNMENT


class Records:
    """The arrays that the design takes, filled from the caller's arguments.

    A tile's buffers take turns, so it matters how many rounds it has done since it was loaded.
    """

    def __init__(self, plan: Plan, columns: Sequence[Column], rounds_done: int) -> None:
        self._plan, memory, division = plan, plan.memory, plan.division
        numbers = np.arange(plan.rounds * plan.cores, dtype=np.int64)
        self._round = numbers // plan.cores
        self._slot = (rounds_done + self._round) % memory.depth
        self._first = np.minimum(numbers * plan.piece, division.size)
        self._count = np.minimum(division.size - self._first, plan.piece)
        self.rows = _rows(columns, plan.rounds)  # of each piece's record
        self._arrays = division.arrays
        self._windows = [
            _Windows(each, self._first, self._count, division.counts_from_zero)
            for each in self._arrays
        ]

        self.arriving = np.zeros((len(numbers), memory.record_size(*ARRIVING)), np.uint8)
        self.leaving = np.zeros((len(numbers), memory.record_size(*LEAVING)), np.uint8)
        self.resident = np.zeros(memory.record_size(Travel.RESIDENT), np.uint8)
        orders = self._orders().view(np.uint8)
        self.arriving[self.rows, : orders.shape[1]] = orders
        for need, array in enumerate(self._arrays):
            self._pack(need, array)

    @property
    def log(self) -> NDArray[np.uint8] | None:
        if not self._plan.log_size:
            return None
        start = self._plan.memory.record_offset(len(self._arrays), *LEAVING)
        return self.leaving[:, start : start + self._plan.log_size]

    def unpack(self) -> None:
        """Write the results into the caller's arrays."""
        for need, array in enumerate(self._arrays):
            if self._plan.memory.travel(need) not in LEAVING:
                continue
            reduction, flat, target = array.parameter.reduction, array.flat, array.bytes
            for number, (part, copy) in enumerate(self._copies(need, self.leaving, LEAVING)):
                if reduction and number:
                    REDUCTIONS[reduction](flat, copy.view(flat.dtype), out=flat)
                else:
                    target[part] = copy
            array.copy_back()

    def _orders(self) -> NDArray[np.uint32]:
        plan, has_resident = self._plan, bool(len(self.resident))
        order = Order(
            next=DATA_START
            + np.take(plan.memory.buffers[0].addresses, self._slot + 1, mode="wrap"),
            takes_resident=has_resident and self._round == 0,
            frees_resident=has_resident and self._round == plan.rounds - 1,
            takes_room=plan.memory.record_size(Travel.OUT) > 0,
            has_work=self._count > 0,
            log=self._address(len(self._arrays)) if plan.log_size else 0,
            log_size=plan.log_size,
        )
        words = [*order, *(word for each in plan.division.bound for word in self._words(each))]
        orders = np.empty((len(self.rows), len(words)), "<u4")
        for number, word in enumerate(words):
            orders[:, number] = word
        return orders

    def _address(self, need: int) -> Numbers:
        addresses = DATA_START + np.array(self._plan.memory.addresses(need), np.int64)
        return addresses.take(self._slot, mode="wrap")

    def _words(self, bound: Bound) -> Sequence[int | Numbers]:
        first, count, division = self._first, self._count, self._plan.division
        if isinstance(bound, ScalarArgument):
            words = bound.words()
            return (count, 0)[: len(words)] if bound is division.length else words
        if isinstance(bound, Ids):
            ids = {Ids.FIRST: first, Ids.COUNT: count, Ids.END: first + count}
            return [count if division.counts_from_zero else ids[bound]]
        need = self._arrays.index(bound)
        windows = self._windows[need]
        return [(self._address(need) + windows.anchor - windows.origin) & _POINTER_MASK]

    def _copies(
        self, need: int, records: NDArray[np.uint8], travels: Sequence[Travel]
    ) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
        """For each piece with work, the bytes of the array and their place in its record."""
        windows, flat = self._windows[need], records.ravel()
        buffers = self.rows * records.shape[1] + self._plan.memory.record_offset(need, *travels)
        pieces = np.array([windows.start, windows.stop, buffers - windows.origin])
        for start, stop, shift in zip(*pieces[:, self._count > 0].tolist(), strict=True):
            yield slice(start, stop), flat[start + shift : stop + shift]

    def _pack(self, need: int, array: ArrayArgument) -> None:
        travel, source = self._plan.memory.travel(need), array.bytes
        if travel is Travel.RESIDENT:
            self.resident[self._plan.memory.record_offset(need, travel) :][: len(source)] = source
        elif travel in ARRIVING:
            later = _neutral(array).view(np.uint8)
            for part, copy in self._copies(need, self.arriving, ARRIVING):
                copy[:], source = source[part], later


def _rows(columns: Sequence[Column], rounds: int) -> Numbers:
    """Each column's records lie together, round after round."""
    cores = sum(len(column.cores) for column in columns)
    rows, first = np.empty((rounds, cores), np.int64), 0
    for column in columns:
        own = rows[:, column.number :: len(columns)]
        own[:] = np.arange(first, first + own.size).reshape(own.shape)
        first += own.size
    return rows.ravel()


def _neutral(array: ArrayArgument) -> NDArray[Any]:
    """What later pieces start from. Old values may come again where repeating changes nothing."""
    identity = _IDENTITIES.get(array.parameter.reduction or "")
    return array.flat if identity is None else np.full_like(array.flat, identity)
