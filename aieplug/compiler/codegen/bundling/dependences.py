"""How far apart instructions must be. Distances may be negative, since results land late."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from aieplug.compiler.codegen.machine.aliasing import meetings
from aieplug.compiler.codegen.machine.code import Cell, Kind, Op, Reg
from aieplug.compiler.codegen.machine.target import Target, Touch


class Node:
    """An instruction, with the cells that it reads and writes."""

    __slots__ = ("op", "reads", "shape", "writes")

    def __init__(self, op: Op, target: Target) -> None:
        self.op, self.shape = op, op.shape(target)
        self.reads, self.writes = (
            [(cell, touch) for touch in touches for cell in _cells(op, touch.role, target)]
            for touches in (self.shape.reads, self.shape.writes)
        )


def _cells(op: Op, role: str, target: Target) -> Sequence[Cell]:
    value = op.operands.get(role, role)
    if isinstance(value, Reg):
        return target.units[min(value.choices)] if value.var.pinned else value.cells
    return target.units[value] if isinstance(value, str) else ()


class Edge(NamedTuple):
    source: int
    sink: int
    latency: int
    distance: int = 0  # in iterations
    cell: Cell | None = None
    carries_value: bool = False
    lag: int = 0  # iterations fewer, since the value that is read was already this old


def read_after_write(write: Touch, read: Touch) -> int:
    if read.stage > write.stage:  # it could even issue first, but we keep the vendors' distances
        return max(1, write.stage - 1)
    bypassed = write.sure_bypass is not None and write.sure_bypass == read.sure_bypass
    return max(1, write.stage - read.stage + 1 - bypassed)


def write_after_read(read: Touch, write: Touch) -> int:
    bypassed = write.any_bypass is not None and write.any_bypass == read.any_bypass
    return read.stage - write.stage + bypassed


def write_after_write(first: Touch, second: Touch) -> int:
    return first.stage - second.stage + 1


def memory_latency(first: Node, second: Node) -> int:
    return first.shape.memory_stages[-1] - second.shape.memory_stages[0] + 1


def edges(nodes: Sequence[Node], looping: bool = False) -> Iterator[Edge]:
    """Within a straight run and, if it loops, from one iteration to later ones."""
    yield from _register_edges(nodes, looping)
    accesses = {index: node.op.memory for index, node in enumerate(nodes) if node.op.memory}
    for i, j, distance in meetings(accesses, looping):
        yield Edge(i, j, memory_latency(nodes[i], nodes[j]), distance)
    for i in (index for index, node in enumerate(nodes) if node.op.kind == Kind.BARRIER):
        for j in range(len(nodes)):
            if looping or j > i:
                yield Edge(i, j, 0, int(j <= i))
            if looping or j < i:
                yield Edge(j, i, 1, int(j >= i))


def _register_edges(nodes: Sequence[Node], looping: bool) -> Iterator[Edge]:
    count = len(nodes)
    writer: dict[Cell, tuple[int, Touch]] = {}
    readers: dict[Cell, list[tuple[int, Touch]]] = {}
    for position in range(count * (1 + looping)):
        lap, index = divmod(position, count)
        node = nodes[index]
        for cell, touch in node.reads:
            if cell in writer and writer[cell][0] < count:
                source, write = writer[cell]
                yield Edge(source, index, read_after_write(write, touch), lap, cell, True)
            readers.setdefault(cell, []).append((position, touch))
        for cell, touch in node.writes:
            for source, read in readers.pop(cell, ()):
                if source < count and source != position:
                    yield Edge(source, index, write_after_read(read, touch), lap, cell)
            if cell in writer and writer[cell][0] < count:
                source, write = writer[cell]
                yield Edge(source, index, write_after_write(write, touch), lap, cell)
            writer[cell] = position, touch


def delay_edges(nodes: Sequence[Node], sources: Mapping[Cell, tuple[Cell, int]]) -> Iterator[Edge]:
    """For the reads of cells that stand for others, as they were some iterations ago."""
    for reader, node in enumerate(nodes):
        for (source, lag), read in ((sources[x], read) for x, read in node.reads if x in sources):
            for writer, other in enumerate(nodes):
                for write in (touch for cell, touch in other.writes if cell == source):
                    yield Edge(writer, reader, read_after_write(write, read), lag)
                    yield Edge(reader, writer, write_after_read(read, write), 1, source, lag=lag)
