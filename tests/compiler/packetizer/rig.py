"""Runs packetized IR on the host, holding it to its promises about alignment, bounds and pieces."""

import itertools

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import lower
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.host import run_on_host
from aieplug.compiler.packetizer import find_split, packetize
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory, accessed_type
from aieplug.single_kernel.signature import REDUCTIONS, Footprint

SPARE, MARGIN, FILLER = 64, 4096, 0xA5


def watch_accesses(function, arrays):
    """Add an argument, in which the line of any misaligned or stray access is noted."""
    sizes = {function.arguments[position]: array.nbytes for position, array in arrays.items()}
    facts, report = Facts(function, Memory(sizes, {})), ir.Argument(ir.PTR)
    function.arguments.append(report)

    def watch(builder, it):
        targets = facts.may_touch(it) if it.op in ("load", "store") else None
        if targets and len(targets) == 1 and targets[0] in sizes:
            ends = [builder.cast("ptrtoint", p, ir.I32) for p in (it.operands[-1], targets[0])]
            offset = builder.binary("add", builder.binary("sub", *ends), SPARE)
            room = -(-sizes[targets[0]] // 64) * 64 + 2 * SPARE - accessed_type(it).size
            misaligned = builder.compare("ne", builder.binary("and", offset, it.align - 1), 0)
            wrong = builder.binary("or", misaligned, builder.compare("ugt", offset, room))
            line = ir.Constant(ir.I32, it.line.number if it.line and it.line.number else -1)
            builder.store(builder.select(wrong, line, builder.load(ir.I32, report)), report)

    intrinsics.rewrite(function, watch)


def call(packed, arguments):
    """On aligned copies of the arrays, around which nothing may change."""
    placed, surroundings = list(arguments), []
    for position, array in arrays_among(arguments).items():
        raw = np.full(array.nbytes + 2 * MARGIN, FILLER, np.uint8)
        start = MARGIN - raw.ctypes.data % 64
        placed[position] = raw[start:][: array.nbytes].view(array.dtype).reshape(array.shape)
        placed[position][...] = array
        surroundings += [raw[:start], raw[start + array.nbytes :]]
    report = np.zeros(1, np.int32)
    run_on_host(packed.module, packed.function.name, [*placed, report])
    assert not report[0], f"a misaligned or stray access at line {report[0]}"
    assert all((each == FILLER).all() for each in surroundings), "a store outside its array"
    for position, array in arrays_among(arguments).items():
        array[...] = placed[position]


def arrays_among(arguments):
    return {k: each for k, each in enumerate(arguments) if isinstance(each, np.ndarray)}


def split_of(kernel, arguments):
    scalars = {k: int(each) for k, each in enumerate(arguments) if isinstance(each, np.integer)}
    split = find_split(kernel, scalars)
    return split if split and split.size else None


def run_piece(packed, split, arguments, first, end):
    """A piece sees only its footprint, and only that comes back."""
    seen, returning = list(arguments), []
    for position, reach in split.arrays.items():
        whole = arguments[position].reshape(-1).view(np.uint8)
        low, high = Footprint(*reach.footprint or (0, 0, whole.size)).span(first, end - first)
        part, own = slice(max(low, 0), max(high, 0)), np.full_like(whole, FILLER)
        if not reach.fills:
            own[part] = whole[part]
        seen[position] = own.view(arguments[position].dtype)
        reduction = reach.reduction if first else None
        if reduction in ("add", "xor"):
            own[:] = 0
        returning.append((whole, own, part, reduction, arguments[position].dtype))
    call(packed, [*seen, np.int32(first), np.int32(end)])
    for whole, own, part, reduction, dtype in returning:
        if reduction:
            REDUCTIONS[reduction](whole.view(dtype), own.view(dtype), out=whole.view(dtype))
        else:
            whole[part] = own[part]


def run_kernel(kernel, arguments, in_pieces=False, **options):
    split = split_of(kernel, arguments) if in_pieces else None
    options |= {"ranged": True, "granule": split.granule} if split else {}
    packed = packetize(kernel, "aie2", **options)
    watch_accesses(packed.function, arrays_among(arguments))
    if split:
        middle = split.size // 2 // split.granule * split.granule
        for first, end in itertools.pairwise(sorted({0, middle, split.size})):
            run_piece(packed, split, arguments, first, end)
    else:
        call(packed, arguments)
    return packed


def on_host(**options):
    return lambda function, arguments, size: run_kernel(
        lower(function, arguments, size), arguments, **options
    )
