"""The design around the core: the host's DMA picks tiles, and a memory tile's lays them out."""

from collections.abc import Iterator, Sequence

from aieplug.arch.objects import ObjectFile
from aieplug.compiler.schedules.matrix.mapping import HostLoop, Mapped, Supply
from aieplug.compiler.schedules.matrix.product import COLUMNS, ROWS, SUM, Extents, Matrix
from aieplug.design import End, Fifo, Graph, Kernel, Pattern, event, loop, tiling
from aieplug.design.body import Scalar

_WAITING = 4  # tiles of a factor in the memory tile, to bridge the pauses between the host's tasks


def write_graph(mapped: Mapped, code: ObjectFile) -> Graph:
    """Its arguments are the left factor, the right one and the result, all padded."""
    graph, (left, right, result) = Graph(mapped.device), mapped.product.matrices
    arrays = [
        graph.argument(x.shape(mapped.padded), x.dtype, name=x.name) for x in (left, right, result)
    ]
    sources = list(zip((left, right), mapped.supplies, strict=True))
    inward, factors = zip(*(_in_panels(graph, mapped, *each) for each in sources), strict=True)
    shape = result.shape(mapped.buffer)
    in_blocks = tiling(shape, (mapped.block.i, mapped.instruction.extents.j))
    finished = graph.fifo(shape, result.dtype, name=result.name)
    outward = finished.forward(write=in_blocks)
    reloaded = earlier = None
    if mapped.reloads:  # the factors take both of the core's channels
        reloaded = graph.fifo(shape, result.dtype, name=f"earlier {result.name}")
        earlier = reloaded.forward(read=in_blocks).consumer(depth=1, north=True)
    # A buffer of a whole pair of banks would make the factors share banks, and stall.
    memory = mapped.device.data_memory_size
    north = memory // 4 <= finished.nbytes <= memory // (3 if earlier else 2)
    graph.worker(_work, mapped, code, *factors, finished.producer(north=north), earlier)

    buffers = _walk(result, mapped, mapped.around_buffer, mapped.buffer, 0)
    for number in range(mapped.passes):
        first = number * mapped.buffer.k
        for fifo, array, (matrix, supply) in zip(inward, arrays, sources, strict=False):
            graph.fill(fifo, array, _walk(matrix, mapped, supply.loops, mapped.tile, first))
        if reloaded and (number or not mapped.product.from_zero):
            graph.fill(reloaded, arrays[2], buffers)
        graph.drain(outward, arrays[2], buffers)
        graph.wait()
    return graph


def _walk(
    matrix: Matrix, mapped: Mapped, loops: Sequence[HostLoop], part: Extents, first_term: int
) -> Pattern:
    """A part of the host's matrix for each turn of the loops."""
    strides = dict(zip(matrix.axes, (matrix.shape(mapped.padded)[1], 1), strict=True))
    return Pattern(
        [*(each.turns for each in loops), *matrix.shape(part)],
        [*(each.step * strides.get(each.axis, 0) for each in loops), *strides.values()],
        first_term * strides.get(SUM, 0),
    )


def _in_panels(graph: Graph, mapped: Mapped, matrix: Matrix, supply: Supply) -> tuple[Fifo, End]:
    """A panel for each block, cut along the sum into layers of instructions' operands."""
    (rows, columns), unit = matrix.shape(mapped.tile), mapped.instruction.extents
    size, write = supply.tiles * rows * columns, None
    if matrix.axes[1] == SUM:
        read = tiling((size // columns, columns), matrix.shape(mapped.block._replace(k=unit.k)))
    else:  # that would take five loops, so writing stacks the panels, and reading cuts the stack
        width = mapped.block[matrix.axes[1]]
        write = Pattern(
            (supply.tiles, rows, columns // width, width), (rows * columns, width, rows * width, 1)
        )
        read = tiling((size // width, width), matrix.shape(unit))
    fifo = graph.fifo(size, matrix.dtype, 2 if supply.tiles > 1 else _WAITING, name=matrix.name)
    onward = fifo.forward((rows, columns), write=write, read=read, repeat=supply.repeats, depth=2)
    return fifo, onward.consumer()


def _work(
    mapped: Mapped, code: ObjectFile, lefts: End, rights: End, results: End, earlier: End | None
) -> None:
    clear, reload, accumulate = (Kernel(name, code) for name in ("clear", "reload", "accumulate"))
    left, right, result = mapped.product.matrices
    each_pass = result.size(mapped.padded) // result.size(mapped.buffer)
    strides = {ROWS: mapped.buffer.j, COLUMNS: mapped.block.i, SUM: 0}
    steps = [(each.turns, each.step * strides[each.axis]) for each in mapped.within_buffer]
    for passes, source in ((mapped.passes - mapped.reloads, None), (mapped.reloads, earlier)):
        for _ in loop(passes * each_pass) if passes else ():
            buffer = results.acquire()
            if source:
                reload(buffer, source.acquire())
                source.release()
            else:
                clear(buffer)
            for offset in _offsets(steps):
                a, b, c = lefts.acquire(), rights.acquire(), buffer.at(offset)
                event(0)
                for k in loop(mapped.tile.k // mapped.block.k):
                    accumulate(
                        a.at(k * left.size(mapped.block)), b.at(k * right.size(mapped.block)), c, c
                    )
                event(1)
                lefts.release()
                rights.release()
            results.release()


def _offsets(loops: Sequence[tuple[int, int]]) -> Iterator[Scalar | int]:
    """Opens a loop on the core for each pair of turns and stride."""
    if not loops:
        yield 0
        return
    (turns, stride), *inner = loops
    for counter in loop(turns):
        for offset in _offsets(inner):
            yield counter * stride + offset
