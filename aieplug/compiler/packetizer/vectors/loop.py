"""Replaces a scalar loop by a main loop of whole vectors, and one masked body for its edges."""

import math
from dataclasses import dataclass
from functools import cache

from aieplug.compiler import ir
from aieplug.compiler.ir import editing
from aieplug.compiler.ir.folding import TRUE, FoldingBuilder
from aieplug.compiler.ir.linear import Linear
from aieplug.compiler.packetizer.analysis import VECTOR_BYTES, Obstacle
from aieplug.compiler.packetizer.analysis.dependences import Gap
from aieplug.compiler.packetizer.analysis.facts import Memory
from aieplug.compiler.packetizer.analysis.plan import Plan, plan_loop
from aieplug.compiler.packetizer.analysis.reductions import Reduction, find_reduction
from aieplug.compiler.packetizer.vectors.alignment import Alignment
from aieplug.compiler.packetizer.vectors.body import Body
from aieplug.compiler.packetizer.vectors.interior import (
    Limit,
    index_tests,
    specialise,
    within_array,
)

State = list[ir.Value]  # the first lane's iteration, counted from 0, and then the accumulators


def _are_long(gaps: list[Gap], loop: ir.Loop, lanes: int) -> ir.Value:
    builder = FoldingBuilder(ir.Block(), loop.latches[0].terminator.line)
    result: ir.Value = TRUE
    for gap in gaps:
        reach = lanes * gap.bytes_a_lane - 1
        shifted = Linear(dict(gap.terms), gap.constant + reach).build(builder)
        result = builder.apply("and", result, builder.compare("ugt", shifted, 2 * reach))
    loop.entries[0].instructions[-1:-1] = builder.block.instructions
    return result


@dataclass
class VectorLoop:
    """Make it with `of`, which may already change the function, and then `build` it."""

    edge: Plan
    main: Plan
    limits: list[Limit]
    reductions: list[Reduction]
    alignment: Alignment
    fallback: str  # the name of a scalar copy, for when streams through one array are too close
    scalar_edges: bool

    @classmethod
    def of(
        cls, function: ir.Function, name: str, memory: Memory, lanes: int, scalar_edges: bool
    ) -> "VectorLoop":
        """`scalar_edges` asks for the scalar loop, which is shorter, in place of a masked body."""
        edge = main = plan_loop(function, name, memory)
        limits, fallback, gaps = [], "", edge.dependences.gaps
        if gaps:
            fallback = editing.copy_loop(function, edge.loop, _are_long(gaps, edge.loop, lanes))[
                0
            ].name
            edge = main = plan_loop(function, name, memory)
        if index_tests(edge.loop, edge.facts, edge.counter):
            choice = edge.loop.entries[0].terminator
            header, _ = editing.copy_loop(function, edge.loop, ir.Undefined(ir.I1))
            limits = specialise(function, header, memory)
            choice.operands = [TRUE]  # the copy is only a model for the main loop
            edge, main = (plan_loop(function, each, memory) for each in (name, header.name))
            if len(main.carried) != len(edge.carried):  # there, an accumulator merely counts
                main, limits = edge, []
        reductions = [find_reduction(phi, edge.loop) for phi in edge.carried]
        # What only the first or last item does may be all that is in the way.
        scalar_edges |= bool(limits) and not reductions and edge.dependences.most_lanes < lanes
        for plan in [main] if scalar_edges else [edge, main]:
            if plan.dependences.obstacle and plan.dependences.most_lanes < lanes:
                raise plan.dependences.obstacle
            if not set(plan.dependences.gaps) <= set(gaps):
                line = edge.loop.header.terminator.line
                raise Obstacle("its iterations may depend on each other", line)
        return cls(edge, main, limits, reductions, Alignment(main, lanes), fallback, scalar_edges)

    @property
    def has_edges_anywhere(self) -> bool:
        """Rather than at most a tail."""
        return bool(self.limits or self.main.confined) or self.alignment.skips

    def build(self) -> bool:
        """Returns whether the range has edges. The scalar loop is left unreachable."""
        loop, lanes = self.edge.loop, self.alignment.lanes
        before, (latch, after) = loop.entries[0], loop.exits[0]
        builder = FoldingBuilder(before, latch.terminator.line)
        before.instructions.pop()
        count = self._count(builder)
        initial = [each.phi.incoming(before) for each in self.reductions]
        pairs = list(zip(self.reductions, initial, strict=True))
        start = builder.negated(self.alignment.skipped_lanes(builder))
        state = [start, *(reduction.start(builder, value, lanes) for reduction, value in pairs)]
        trips = self.edge.counter.trips
        is_whole = trips and not math.gcd(trips.constant, self.edge.facts.modulus(trips)) % lanes
        has_edges = True
        if self.has_edges_anywhere:
            state = self._with_edges_anywhere(builder, state, count)
        elif is_whole:
            state, has_edges = self._main_loop(builder, state, count), False
        else:
            state = self._with_tail(builder, state, count)
        builder.line = latch.terminator.line
        results = {
            reduction.phi.incoming(latch): reduction.finish(builder, value, partial)
            for (reduction, value), partial in zip(pairs, state[1:], strict=True)
        }
        self._pass_on(builder, results, count)
        editing.retarget(after.phis, latch, builder.block)
        builder.jump(after)
        return has_edges

    def _count(self, builder: FoldingBuilder) -> ir.Value:
        counter = self.edge.counter
        if counter.trips:
            return counter.trips.build(builder)
        stride, relation = counter.stride(counter.tested), counter.relation
        ends = counter.first(counter.tested), counter.bound
        if relation.endswith("e") and relation != "ne":
            ends = ends[0], ends[1] + (1 if stride > 0 else -1)
        low, high = (each.build(builder) for each in ends[:: 1 if stride > 0 else -1])
        if relation != "ne":
            high = builder.apply(f"{relation[0]}max", high, low)
        distance = builder.apply("add", builder.apply("sub", high, low), 2 * abs(stride) - 1)
        if abs(stride).bit_count() == 1:
            return builder.apply("lshr", distance, abs(stride).bit_length() - 1)
        return builder.apply("udiv", distance, abs(stride))

    def _main_loop(self, builder: FoldingBuilder, state: State, stop: ir.Value) -> State:
        def body(state: State) -> tuple[State, ir.Value]:
            accumulators = Body(self.main, builder, self.alignment).build(state[0], state[1:])
            builder.line = self.edge.loop.latches[0].terminator.line
            following = builder.binary("add", state[0], self.alignment.lanes, ["nsw"])
            return [following, *accumulators], builder.compare("ne", following, stop)

        return [stop, *builder.repeat(f"{self.edge.loop.header.name}.main", state, body)[1:]]

    def _edge(self, builder: FoldingBuilder, state: State, count: ir.Value) -> State:
        """One masked vector, if any iterations are left."""
        lanes, first = self.alignment.lanes, state[0]
        type = ir.integer(8 * VECTOR_BYTES // lanes, lanes)
        ramp = ir.ConstantVector(type, tuple(range(lanes)))

        def below(limit: ir.Value) -> ir.Value:
            narrow = builder.cast("trunc", limit, type.element)
            return builder.compare("slt", ramp, builder.splat(narrow, lanes))

        def then() -> State:
            if self.scalar_edges:
                return [self._scalar_edge(builder, first, count)]
            mask = below(builder.apply("smin", builder.apply("sub", count, first), lanes))
            if self.alignment.skips:
                early = builder.apply("smax", builder.negated(first), 0)
                mask = builder.apply("xor", mask, below(early))
            accumulators = Body(self.edge, builder, self.alignment, mask).build(first, state[1:])
            return [builder.apply("add", first, lanes), *accumulators]

        return builder.when(builder.folded(builder.compare("slt", first, count)), then, state)

    def _scalar_edge(self, builder: FoldingBuilder, first: ir.Value, count: ir.Value) -> ir.Value:
        """Run a vector's worth of iterations in a copy of the loop, and return the next."""
        loop, steps = self.edge.loop, self.edge.counter.steps
        following = builder.apply("add", first, self.alignment.lanes)
        start, stop = builder.apply("smax", first, 0), builder.apply("smin", following, count)
        blocks, _ = editing.copy_blocks(loop.blocks)
        header, latch = blocks[loop.header], blocks[loop.latches[0]]
        header.name = f"{header.name}.edge"
        for phi, twin in zip(loop.header.phis, header.phis, strict=True):
            k = phi.blocks.index(loop.entries[0])
            twin.operands[k] = builder.apply(
                "add", phi.operands[k], builder.apply("mul", start, steps[phi])
            )
            twin.blocks[k] = builder.block
        index = ir.Builder(header, builder.line).phi(ir.I32, (start, builder.block))
        builder.jump(header)
        builder.block, after = latch, ir.Block("after")
        latch.instructions.pop()
        index.add_incoming(builder.binary("add", index, 1), latch)
        builder.branch(builder.compare("ne", index.incoming(latch), stop), header, after)
        builder.block = after
        return following

    def _with_tail(self, builder: FoldingBuilder, state: State, count: ir.Value) -> State:
        stop = builder.apply("and", count, -self.alignment.lanes)
        any_whole = builder.folded(builder.compare("ne", stop, 0))
        state = builder.when(any_whole, lambda: self._main_loop(builder, state, stop), state)
        return self._edge(builder, [stop, *state[1:]], count)

    def _with_edges_anywhere(self, builder: FoldingBuilder, state: State, count: ir.Value) -> State:
        low: ir.Value = ir.Constant(ir.I32, 0)
        end = count
        for limit in self.limits:
            low, end = limit.narrow(builder, low, end)
        for access in self.main.confined:
            low, end = within_array(access, self.main, builder, low, end)

        def body(state: State) -> tuple[State, ir.Value]:
            first = state[0]
            room = builder.apply("and", builder.apply("sub", end, first), -self.alignment.lanes)
            fits = [builder.compare("sge", first, low), builder.compare("sgt", room, 0)]
            inside, stop = builder.apply("and", *fits), builder.apply("add", first, room)
            rest = builder.when(inside, lambda: self._main_loop(builder, state, stop), state)
            rest = self._edge(builder, rest, count)
            return rest, builder.compare("slt", rest[0], count)

        return builder.repeat(f"{self.edge.loop.header.name}.edges", state, body)

    def _pass_on(
        self, builder: FoldingBuilder, results: dict[ir.Value, ir.Value], count: ir.Value
    ) -> None:
        """Give the code after the loop the last values of what it uses."""
        plan, counter = self.edge, self.edge.counter

        @cache
        def last_value(value: ir.Value) -> ir.Value:
            if not isinstance(value, ir.Instruction) or value not in counter.inside:
                return value
            if value in counter.steps:
                travel = builder.apply("mul", builder.apply("sub", count, 1), counter.steps[value])
                return builder.apply("add", value.incoming(plan.loop.entries[0]), travel)
            if not editing.is_speculatable(value):
                raise Obstacle("a value from the last iteration is used after the loop", value.line)
            return builder.copy(value, value.type, *map(last_value, value.operands))

        outside = [each for each in plan.facts.function.blocks if each not in plan.loop.blocks]
        for user in (it for block in outside for it in block.instructions):
            for index, value in enumerate(user.operands):
                if value in counter.inside:
                    user.operands[index] = results.get(value) or last_value(value)
