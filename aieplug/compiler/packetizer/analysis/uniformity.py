"""Uniform-value analysis: how each value of a loop differs from one lane to the next.

A value's stride is 0 if it is uniform, another number if it grows by that much from lane to lane,
and None if it varies in any other way. Everything starts as uniform, and the marks spread from the
roots, which are the loop's own phis, until nothing changes. Branches spread them too: a phi varies
where lanes can arrive by different edges, and so does a value used after a loop that lanes can
leave at different times.
"""

from collections.abc import Iterator

from aieplug.compiler import ir
from aieplug.compiler.ir.linear import linear_parts
from aieplug.compiler.packetizer.analysis import Obstacle
from aieplug.compiler.packetizer.analysis.counters import Counter

Edge = tuple[ir.Block, ir.Block]


class Region:
    """One iteration of a loop: an acyclic graph, with each inner loop as one node, its header."""

    def __init__(self, loop: ir.Loop) -> None:
        self.loop = loop
        self.inner = {child.header: Region(child) for child in loop.children}
        hidden = {block for child in loop.children for block in child.blocks[1:]}
        self.nodes = [block for block in loop.blocks if block not in hidden]
        self.entering: dict[ir.Block, list[Edge]] = {node: [] for node in self.nodes}
        passes: dict[ir.Block, set[ir.Block]] = {}  # the nodes on every path from one to the end
        for node in reversed(self.nodes):
            onward = []
            for edge in self.leaving(node):
                if edge[1] in passes:
                    self.entering[edge[1]].append(edge)
                elif edge[1] in loop.blocks[1:]:
                    raise Obstacle("a jump enters the middle of a loop", edge[0].terminator.line)
                onward.append(passes.get(edge[1], set()))
            passes[node] = {node} | (set.intersection(*onward) if onward else set())
        # A node's twin is an earlier one that runs exactly when it does.
        self.twins: dict[ir.Block, ir.Block] = {}
        owner = {block: child.header for child in loop.children for block in child.blocks}
        above: dict[ir.Block, set[ir.Block]] = {}
        for node in self.nodes:
            sources = [above[owner.get(source, source)] for source, _ in self.entering[node]]
            above[node] = {node} | (set.intersection(*sources) if sources else set())
            twin = next(each for each in self.nodes if each in above[node] and node in passes[each])
            if twin is not node:
                self.twins[node] = twin

    def instructions(self) -> Iterator[ir.Instruction]:
        """In the order in which they run once branches have become masks."""
        for node in self.nodes:
            yield from self.inner[node].instructions() if node in self.inner else node.instructions

    def always_runs(self, block: ir.Block) -> bool:
        return block not in self.inner and self.twins.get(block, block) is self.loop.header

    def leaving(self, node: ir.Block) -> list[Edge]:
        if node in self.inner:
            return self.inner[node].loop.exits
        return [(node, successor) for successor in node.successors]


class Uniformity:
    def __init__(self, loop: ir.Loop, counter: Counter) -> None:
        self.region = Region(loop)
        self.strides: dict[ir.Value, int | None] = {
            phi: counter.steps.get(phi) for phi in loop.header.phis
        }
        self.divergent: list[ir.Loop] = []
        self.masked: set[ir.Block] = set()
        self.homes = {each: block for block in loop.blocks for each in block.instructions}
        # Names for sets of lanes: two edges with the same name have the same mask.
        self._lanes: dict[Edge, object] = {}
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(self.region, None)

    def stride(self, value: ir.Value, user: ir.Instruction | None = None) -> int | None:
        if user and isinstance(value, ir.Instruction) and value in self.homes:
            home, place = self.homes[value], self.homes[user]
            if any(home in loop.blocks and place not in loop.blocks for loop in self.divergent):
                return None
        return self.strides.get(value, 0)

    def _visit(self, region: Region, entry: object) -> None:
        loop, outermost = region.loop, region is self.region
        entered: dict[ir.Block, object] = {}
        for node in region.nodes:
            arrivals = {self._lanes[edge] for edge in region.entering[node]}
            if node is loop.header:
                lanes = loop if loop in self.divergent else entry
            elif node in region.twins:
                lanes = entered[region.twins[node]]
            else:
                lanes = node if len(arrivals) > 1 else next(iter(arrivals))
            entered[node] = lanes
            if node in region.inner:
                self._visit(region.inner[node], lanes)
                continue
            if lanes is not None:
                self.masked.add(node)
            for each in node.instructions:
                if each.op == "phi" and len(arrivals) > 1:
                    self._mark(each, None)
                elif not (outermost and node is loop.header and each.op == "phi"):
                    self._mark(each, self._derive(each))
            for edge in region.leaving(node):
                self._lanes[edge] = edge if self.strides[node.terminator] is None else lanes
        if not outermost and loop not in self.divergent:
            ends = [*loop.exits, (loop.latches[0], loop.header)]
            if any(self._lanes[edge] != entry for edge in ends):
                self.divergent.append(loop)
                self._changed = True
        if loop in self.divergent:
            self._lanes |= {edge: edge for edge in loop.exits}

    def _mark(self, it: ir.Instruction, stride: int | None) -> None:
        if it not in self.strides:
            self.strides[it], self._changed = stride, True
        elif self.strides[it] not in (None, stride):
            self.strides[it], self._changed = None, True

    def _derive(self, it: ir.Instruction) -> int | None:
        operands = it.operands
        if it.op == "phi":  # what has not been reached yet does not count
            operands = [each for each in operands if each in self.strides or each not in self.homes]
        elif it.op == "select" and self.stride(operands[0], it) == 0:
            operands = operands[1:]
        elif parts := linear_parts(it):
            terms = [(self.stride(value, it), scale) for value, scale in parts[1]]
            if any(stride is None for stride, _ in terms):
                return None
            return ir.Constant(it.type, sum((stride or 0) * k for stride, k in terms)).signed
        else:
            return 0 if all(self.stride(each, it) == 0 for each in operands) else None
        strides = {self.stride(each, it) for each in operands}
        return strides.pop() if len(strides) == 1 else None
