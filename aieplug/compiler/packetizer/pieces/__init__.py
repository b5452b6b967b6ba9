"""Proves which part of each array a range of work items touches, so that it can run as a piece.

A kernel with no ids is split by the iterations of its loop, if it has just one outermost.
`split_loop` describes that loop. Each array then needs a footprint from `footprints` or, if all
items write the same elements, an operation from `combinations`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from aieplug.compiler import ir
from aieplug.compiler.ir import editing
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory
from aieplug.compiler.packetizer.pieces.combinations import Combination, Combinations
from aieplug.compiler.packetizer.pieces.footprints import Footprint, Footprints
from aieplug.compiler.packetizer.pieces.split_loop import SplitLoop
from aieplug.compiler.packetizer.rewrites import rewrite_until_done
from aieplug.compiler.packetizer.rewrites.canonical_form import working_copy
from aieplug.compiler.packetizer.rewrites.id_loops import ID_LOOP, piece_granule, wrap_in_id_loops
from aieplug.compiler.packetizer.rewrites.invariants import simplify_loops
from aieplug.compiler.packetizer.rewrites.regular_accesses import recompute_carried_values

_GRANULE_BYTES = 16 << 10  # of all arrays, so that two granules leave half a tile free


@dataclass(frozen=True)
class Reach:
    """Item i touches bytes from `stride * i + low` up to `stride * i + high`, or with no footprint
    any. It `fills` them if it writes all and reads none."""

    footprint: Footprint | None = None  # stride, low, high
    fills: bool = False
    reduction: Combination | None = None


@dataclass(frozen=True)
class Split:
    size: int  # 0 if, with these arguments, the kernel does nothing
    granule: int  # pieces start at its multiples
    arrays: Mapping[int, Reach]  # by position among the arguments


def only_loop(function: ir.Function, memory: Memory) -> str | None:
    """Readies the one outermost loop, which must be counted, for splitting, and names it."""
    simplify_loops(function, memory)
    outermost = [loop for loop in ir.natural_loops(function) if not loop.parent]
    if len(outermost) != 1 or not Facts(function, memory).counter(outermost[0]):
        return None
    rewrite_until_done(function, outermost[0].header.name, memory, recompute_carried_values)
    return outermost[0].header.name


def find_split(kernel: ir.ScalarKernel, scalars: Mapping[int, int]) -> Split | None:
    """For these values of the integer arguments. None if the kernel must run as one piece."""
    function, items, granule = _specialised(kernel, scalars)
    if not any(it.has_effect and it.op not in ("br", "ret") for it in function.instructions()):
        return Split(0, 1, {})
    if items is None:
        return None
    footprints, combinations, reaches = Footprints(items), Combinations(items), {}
    for position, array in items.arrays.items():
        accesses = items.accesses_to(array)
        footprint = footprints.find(array, accesses)
        if all(it.op == "load" for it in accesses):
            reaches[position] = Reach(footprint)
        elif footprint and footprint[2] - footprint[1] <= abs(footprint[0]):
            reaches[position] = Reach(footprint, footprints.is_filled(array, accesses, footprint))
        elif combination := combinations.find(accesses, kernel.parameters[position].dtype):
            reaches[position] = Reach(reduction=combination)
        else:
            return None
    if not items.has_independent_items(combinations.reduced):
        return None
    item_bytes = sum(abs(each.footprint[0]) for each in reaches.values() if each.footprint)
    while granule > 1 and granule * item_bytes > _GRANULE_BYTES:
        granule //= 2
    return Split(items.size, granule, reaches)


def find_overrun(kernel: ir.ScalarKernel, scalars: Mapping[int, int]) -> tuple[int, int] | None:
    """An argument's position, and a byte outside it that the outermost loop surely reaches."""
    _, items, _ = _specialised(kernel, scalars)
    if items is None:
        return None
    for position, array in items.arrays.items():
        if (byte := Footprints(items).stray_byte(array)) is not None:
            return position, byte
    return None


def _specialised(
    kernel: ir.ScalarKernel, scalars: Mapping[int, int]
) -> tuple[ir.Function, SplitLoop | None, int]:
    """The function for these arguments, its loop if the length of that is known, and a granule."""
    function, memory = working_copy(kernel)
    name: str | None = f"{ID_LOOP}.0"
    if kernel.size:
        wrap_in_id_loops(function, kernel.size, memory, None, flatten=False)
    else:
        name = only_loop(function, memory)
    loop = editing.loop_named(function, name) if name else None
    if loop is None:
        return function, None, 1
    granule = piece_granule(len(kernel.size) == 1 if kernel.size else not loop.children)
    given = {function.arguments[position]: value for position, value in scalars.items()}
    function.replace({k: ir.Constant(k.type, int(v)) for k, v in given.items() if k.type.is_int})
    editing.tidy(function)
    facts = Facts(function, memory)
    loop = next((each for each in facts.loops if each.header is loop.header), None)
    counter = facts.counter(loop) if loop else None
    if not loop or not counter or not counter.constant_trips:
        return function, None, 1
    return function, SplitLoop(facts, loop, counter, counter.constant_trips), granule
