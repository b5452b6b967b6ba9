"""What a loop asks of the slots, ports and banks, and the least II that this allows."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from aieplug.compiler.codegen.bundling.dependences import Node
from aieplug.compiler.codegen.machine.target import SLOTS, Option

_SLOT_BITS = (1 << len(SLOTS)) - 1
_FIRST_BANK_BIT = 64
_BANK_BYTES = 16  # a wider access takes both banks of a pair


def resource_floor(nodes: Sequence[Node]) -> int:
    """The II below which some slot, set of slots, port or bank has too much to do."""
    options = with_banks(nodes)
    demand = Counter(bit for each in options for bit in certain_claims(each))
    choices = Counter(map(_union, options))
    crowding = (
        -(-sum(count for own, count in choices.items() if not own & ~group) // group.bit_count())
        for group in range(1, _SLOT_BITS + 1)
    )
    shared = {bit for each in options for bit in _weak_claims(each[0])}
    return max(*crowding, *demand.values(), *(demand[bit] + 1 for bit in shared))


def slots_of(option: Option) -> int:
    return option.rows[0][1] & _SLOT_BITS


def _union(options: Sequence[Option]) -> int:
    return sum({bit for option in options for bit in _bits(slots_of(option))})


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield mask & -mask
        mask &= mask - 1


def certain_claims(options: Sequence[Option]) -> Iterator[int]:
    """The units that are claimed whichever option is taken, once for each cycle."""
    counts = [Counter(bit for row in each.rows for bit in _bits(row[1])) for each in options]
    for other in counts[1:]:
        counts[0] &= other
    return counts[0].elements()


def _weak_claims(option: Option) -> Iterator[int]:
    return (bit for row in option.rows for bit in _bits(row[2]))


def with_banks(nodes: Sequence[Node]) -> list[Sequence[Option]]:
    """Two vector accesses to one array in one cycle would stall, so each claims its array."""
    arrays: dict[Hashable, int] = {}
    result: list[Sequence[Option]] = []
    for node in nodes:
        options, memory = node.shape.options, node.op.memory
        if memory and memory.size >= _BANK_BYTES:
            bit = arrays.setdefault(memory.objects, 1 << _FIRST_BANK_BIT + len(arrays))
            row = (node.shape.memory_stages[0] - 1, bit, 0)
            options = tuple(each._replace(rows=(*each.rows, row)) for each in options)
        result.append(options)
    return result
