"""Chooses the pieces of a run, so that they fit a tile's memory and keep its cores busy."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NoReturn

from aieplug.arch.registers import COMPUTE
from aieplug.design.linking import DATA_START, Program
from aieplug.design.lowering import LARGEST_ARRAY
from aieplug.design.memory import ALIGNMENT, BANK, rounded
from aieplug.errors import UsageError
from aieplug.single_kernel.arguments import ArrayArgument, kind_of
from aieplug.single_kernel.buffers import (
    ARRIVING,
    LEAVING,
    Buffer,
    Memory,
    Need,
    Travel,
    lay_out,
)
from aieplug.single_kernel.caller import ORDERS, logs, order_size
from aieplug.single_kernel.division import Division

# Two of these share a bank, with their slack. Larger pieces would only wait longer for the first.
_STREAMED_BYTES = BANK // 2 - 4 * ALIGNMENT
_MOST_PIECES = 1 << 20
_WAYS_OUT = (
    "There are two ways to run in pieces:\n"
    "- write the kernel so that the compiler proves it safe, as @aieplug.kernel does where each id "
    "writes its own elements;\n"
    "- declare it: piece= is the length of one call, and length= the argument that takes it."
)


@dataclass(frozen=True, slots=True)
class Plan:
    """The needs of `memory` are the arrays in order, and then the log, which may be empty."""

    division: Division
    piece: int
    cores: int
    rounds: int
    memory: Memory
    log_size: int


class Planner:
    def __init__(self, division: Division, program: Program, log_size: int) -> None:
        self._division, self._program = division, program
        self._log_size = rounded(log_size) if logs(program) else 0
        self._start = rounded(program.data_address + len(program.data) - DATA_START)
        self._order_size = order_size([kind_of(each) for each in division.bound])

    def plan(self, cores: int, granule: int) -> Plan:
        plan = self._choose(cores, granule)
        pieces = plan.rounds * plan.cores
        size = pieces * max(plan.memory.record_size(*way) for way in (ARRIVING, LEAVING))
        if pieces > _MOST_PIECES or size > LARGEST_ARRAY:
            raise UsageError(
                f"the run would have {pieces:,} pieces in {size:,} bytes, and may have "
                f"{_MOST_PIECES:,} in {LARGEST_ARRAY >> 30} GB each way; "
                "use larger pieces, or several runs"
            )
        return plan

    def _choose(self, cores: int, granule: int) -> Plan:
        division = self._division
        size = max(division.size, 1)
        if division.obstacle:
            return self._whole(size, cores)
        if division.piece:
            if not division.counts_from_zero and division.piece % granule:
                raise UsageError(f"this kernel's piece must be a multiple of {granule}")
            piece = min(division.piece, size)
            return self._try(piece, cores) or self._refuse(piece, cores, "Give a smaller piece=")
        one_each = min(rounded(_share(size, cores), granule), size)
        return self._try(one_each, cores) or self._streamed(size, cores, granule)

    def _streamed(self, size: int, cores: int, granule: int) -> Plan:
        """The largest pieces that fit, evened out so that the last round is full too."""
        footprints = (array.parameter.footprint for array in self._division.arrays)
        widest = max((abs(each.stride) for each in footprints if each), default=0)
        most = max(min(_STREAMED_BYTES // max(widest, 1), size) // granule, 1)
        choices = range(granule, granule * most + 1, granule)
        fitting = bisect_left(choices, True, key=lambda piece: not self._try(piece, cores))
        largest = choices[max(fitting - 1, 0)]
        pieces = rounded(_share(size, largest), cores)
        even = self._try(rounded(_share(size, pieces), granule), cores)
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
        pieces = max(_share(self._division.size, piece), 1)
        return min(cores, pieces), _share(pieces, cores)

    def _try(self, piece: int, cores: int) -> Plan | None:
        cores, rounds = self._shares(piece, cores)
        needs = [self._need(array, piece, rounds) for array in self._division.arrays]
        # Something must leave, to tell the host that a piece is done.
        if self._log_size or not any(need.travel in LEAVING for need in needs):
            needs.append(Need(Travel.OUT, self._log_size or ALIGNMENT))
        first = self._program.symbols[ORDERS] - DATA_START
        addresses = tuple(first + slot * self._order_size for slot in range(min(rounds, 2)))
        memory = lay_out(tuple(needs), Buffer(Travel.IN, self._order_size, addresses), self._start)
        if memory is None:
            return None
        return Plan(self._division, piece, cores, rounds, memory, self._log_size)

    def _need(self, array: ArrayArgument, piece: int, rounds: int) -> Need:
        parameter, size = array.parameter, array.flat.nbytes
        footprint = parameter.cut_by
        if footprint:
            # A piece keeps its array's alignment, so its first byte may lie within a vector.
            start, stop = footprint.span(0, piece)
            rebased = self._division.counts_from_zero
            is_steady = footprint.stride >= 0 and (
                rebased or footprint.stride * piece % ALIGNMENT == 0
            )
            lead = start % ALIGNMENT if is_steady else ALIGNMENT - 1
            size = min(stop - start + lead, size + ALIGNMENT - 1 if rebased else size)
        if not parameter.writes:
            travel = Travel.RESIDENT if rounds > 1 and not footprint else Travel.IN
        else:
            gaps = footprint and footprint.high - footprint.low < abs(footprint.stride)
            travel = Travel.OUT if parameter.fills and not gaps else Travel.IN_OUT
        return Need(travel, max(size, 1))

    def _refuse(self, piece: int, cores: int, advice: str) -> NoReturn:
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
            + advice
        )


def _share(total: int, parts: int) -> int:
    """Rounded up."""
    return -(-total // parts)
