"""Chooses the pieces of a run, so that they fit a tile's memory and keep its cores busy."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

from aieplug.arch.registers import COMPUTE
from aieplug.design.linking import DATA_START, Program
from aieplug.design.memory import ALIGNMENT, BANK, rounded
from aieplug.errors import UsageError
from aieplug.single_kernel.arguments import ArrayArgument, kind_of
from aieplug.single_kernel.caller import ORDERS, logs, order_size
from aieplug.single_kernel.division import Division
from aieplug.single_kernel.memory import (
    LEAVING,
    Buffer,
    Memory,
    Need,
    Travel,
    allocate,
)

# Two of these share a bank, with their slack. Larger pieces would only wait longer for the first.
_STREAMED_BYTES = BANK // 2 - 4 * ALIGNMENT
_WAYS_OUT = (
    "There are two ways to run in pieces:\n"
    "- write the kernel so that the compiler proves it safe, as @aieplug.kernel does where each id "
    "writes its own elements;\n"
    "- declare it: piece= is the length of one call, and length= the argument that takes it."
)


class Window(NamedTuple):
    """The bytes of an array that a piece has."""

    start: int
    stop: int
    origin: int  # the byte at the start of its buffer
    anchor: int  # the byte that the kernel's pointer names


@dataclass(frozen=True, slots=True)
class Plan:
    """The needs of `memory` are the arrays in order, and then the log, which may be empty."""

    division: Division
    piece: int
    cores: int
    rounds: int
    memory: Memory
    log_size: int

    def travel(self, need: int) -> Travel:
        return self.memory.buffers[self.memory.spots[need].buffer].travel

    def window(self, array: ArrayArgument, first: int, count: int) -> Window:
        footprint, size = array.parameter.footprint, array.flat.nbytes
        if footprint is None or array.parameter.reduction:
            return Window(0, size, 0, 0)
        start, stop = (min(max(end, 0), size) for end in footprint.span(first, count))
        anchor = footprint.stride * first if self.division.counts_from_zero else 0
        return Window(start, stop, start - (start - anchor) % ALIGNMENT, anchor)


class Planner:
    def __init__(self, division: Division, program: Program, log_size: int) -> None:
        self._division, self._program = division, program
        self._log_size = rounded(log_size) if logs(program) else 0
        self._start = rounded(program.data_address + len(program.data) - DATA_START)
        self._order_size = order_size([kind_of(each) for each in division.bound])

    def plan(self, cores: int, granule: int) -> Plan:
        division = self._division
        size = max(division.size, 1)
        if division.obstacle:
            return self._whole(size, cores)
        if division.piece:
            if not division.counts_from_zero and division.piece % granule:
                raise UsageError(f"this kernel's piece must be a multiple of {granule}")
            piece = min(division.piece, size)
            return self._try(piece, cores) or self._refuse(piece, cores, "give a smaller piece=")
        if one_each := self._try(min(rounded(-(-size // cores), granule), size), cores):
            return one_each
        footprints = (array.parameter.footprint for array in division.arrays)
        widest = max((abs(each.stride) for each in footprints if each), default=0)
        most = max(min(_STREAMED_BYTES // max(widest, 1), size) // granule, 1)
        choices = range(granule, granule * most + 1, granule)
        fitting = bisect_left(choices, True, key=lambda piece: not self._try(piece, cores))
        largest = choices[max(fitting - 1, 0)]
        pieces = rounded(-(-size // largest), cores)
        even = self._try(rounded(-(-size // pieces), granule), cores)
        return even or self._try(largest, cores) or self._refuse(largest, cores, _WAYS_OUT)

    def _whole(self, size: int, cores: int) -> Plan:
        division = self._division
        cause = f"The work cannot be cut, since {division.obstacle}. {_WAYS_OUT}"
        if cores > 1 or (division.piece or size) < size:
            asked = f"cores={cores}" if cores > 1 else f"piece={division.piece}"
            raise UsageError(f"{asked} could change the answer. {cause}")
        return self._try(size, 1) or self._refuse(size, 1, cause)

    def _shares(self, piece: int, cores: int) -> tuple[int, int]:
        """The cores that get work, and the rounds."""
        pieces = max(-(-self._division.size // piece), 1)
        return min(cores, pieces), -(-pieces // cores)

    def _try(self, piece: int, cores: int) -> Plan | None:
        cores, rounds = self._shares(piece, cores)
        needs = [self._need(array, piece, rounds) for array in self._division.arrays]
        # Something must leave, to tell the host that a piece is done.
        if self._log_size or not any(need.travel in LEAVING for need in needs):
            needs.append(Need(Travel.OUT, self._log_size or ALIGNMENT))
        first = self._program.symbols[ORDERS] - DATA_START
        addresses = tuple(first + slot * self._order_size for slot in range(min(rounds, 2)))
        memory = allocate(needs, Buffer(Travel.IN, self._order_size, addresses), self._start)
        if memory is None:
            return None
        return Plan(self._division, piece, cores, rounds, memory, self._log_size)

    def _need(self, array: ArrayArgument, piece: int, rounds: int) -> Need:
        parameter, size = array.parameter, array.flat.nbytes
        footprint = None if parameter.reduction else parameter.footprint
        if footprint:
            start, stop = footprint.span(0, piece)
            steady = footprint.stride >= 0 and (
                self._division.counts_from_zero or footprint.stride * piece % ALIGNMENT == 0
            )
            lead = start % ALIGNMENT if steady else ALIGNMENT - 1
            size = min(
                stop - start + lead, size + (ALIGNMENT - 1) * self._division.counts_from_zero
            )
        if not parameter.writes:
            travel = Travel.RESIDENT if rounds > 1 and not footprint else Travel.IN
        else:
            gaps = footprint and footprint.high - footprint.low < abs(footprint.stride)
            travel = Travel.OUT if parameter.fills and not gaps else Travel.IN_OUT
        return Need(travel, max(size, 1))

    def _refuse(self, piece: int, cores: int, advice: str) -> Plan:
        _, rounds = self._shares(piece, cores)
        sizes = []
        for array in self._division.arrays:
            travel, size = self._need(array, piece, rounds)
            twice = rounds > 1 and travel is not Travel.RESIDENT
            sizes.append(f"{'2 x ' * twice}{size:,} bytes for {array.label}")
            if travel is Travel.RESIDENT:
                sizes[-1] += " (any piece may read any of it)"
        free = COMPUTE.memory_bytes - self._start
        sizes += [f"{self._log_size:,} for the log"] * bool(self._log_size)
        raise UsageError(
            f"a tile has {free:,} bytes free, too few for {', '.join(sizes)} and their padding. "
            + advice[0].upper()
            + advice[1:]
        )
