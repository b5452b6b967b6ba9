"""Packetizes one iteration of a loop: its blocks in turn, each under its predicate."""

from collections.abc import Callable
from functools import partial

from aieplug.compiler import ir
from aieplug.compiler.ir.editing import is_speculatable
from aieplug.compiler.ir.folding import FALSE, TRUE, FoldingBuilder
from aieplug.compiler.packetizer.analysis.plan import Plan
from aieplug.compiler.packetizer.analysis.uniformity import Edge, Region
from aieplug.compiler.packetizer.vectors.alignment import Alignment
from aieplug.compiler.packetizer.vectors.lanes import Lanes, Mask, Packet
from aieplug.compiler.packetizer.vectors.loads_and_stores import LoadsAndStores
from aieplug.compiler.packetizer.vectors.masks import Masks, Predicate

PRINTING_LOOP = "printing"


class Body:
    """At an edge of the range, `mask` says which lanes are iterations. There is always one."""

    def __init__(
        self, plan: Plan, builder: FoldingBuilder, alignment: Alignment, mask: Mask = None
    ) -> None:
        self.plan, self.builder, self.mask = plan, builder, mask
        self.lanes = Lanes(plan, builder, alignment.lanes)
        self.masks = Masks(builder, alignment.lanes)
        self.masks.occupied.append(mask)
        self.memory = LoadsAndStores(self.lanes, self.masks, alignment, at_edge=mask is not None)
        self._edges: dict[Edge, Predicate] = {}
        self._blocks: dict[ir.Block, Predicate] = {}

    def build(self, iteration: ir.Value, accumulators: list[ir.Value]) -> list[ir.Value]:
        """Run a vector of iterations from this one on, and return the new accumulators."""
        plan, builder, lanes = self.plan, self.builder, self.lanes
        loop, everything = plan.loop, Predicate(TRUE, self.mask)
        for phi in loop.header.phis:
            if phi in plan.counter.steps:
                travel = builder.apply("mul", iteration, plan.counter.steps[phi])
                lanes.scalars[phi] = builder.apply("add", phi.incoming(loop.entries[0]), travel)
        lanes.packets |= dict(zip(plan.carried, map(Packet, accumulators), strict=True))
        self._region(plan.values.region, everything)
        self.memory.flush()
        self._print()
        results = [lanes.vector(phi.incoming(loop.latches[0])) for phi in plan.carried]
        pairs = zip(results, accumulators, strict=True)
        return [self.masks.choose(everything, new, old) for new, old in pairs]

    def _region(self, region: Region, entry: Predicate) -> None:
        predicates = {region.loop.header: entry}
        for node in region.nodes:
            if node in region.twins:
                predicates[node] = predicates[region.twins[node]]
            elif node is not region.loop.header:
                predicates[node] = self.masks.join([self._edges[e] for e in region.entering[node]])
            if node in region.inner:
                self._inner_loop(region.inner[node], predicates[node])
            else:
                self._block(node, predicates[node], is_header=node is region.loop.header)

    def _block(self, block: ir.Block, predicate: Predicate, is_header: bool) -> None:
        self._blocks[block] = predicate
        live = [it for it in block.instructions[:-1] if it in self.plan.demand]
        work = [it for it in live if it.op != "phi" and it not in self.plan.printing]
        for phi in live:
            if phi.op == "phi" and not is_header:
                self._merge(phi, block)

        def run() -> list[ir.Value]:
            for it in work:
                self._instruction(it, predicate.mask)
            return []

        if work:
            self._guarded(predicate.entered, run)
        branch = block.terminator
        if branch not in self.plan.demand:
            return
        self.builder.line, sides = branch.line, [predicate]
        if len(set(branch.blocks)) > 1:
            uniform = self.plan.values.strides[branch] == 0
            condition = (self.lanes.scalar if uniform else self.lanes.vector)(branch.operands[0])
            sides = self.masks.split(predicate, condition)
        self._edges |= {(block, to): side for to, side in zip(branch.blocks, sides, strict=False)}

    def _merge(self, phi: ir.Instruction, block: ir.Block) -> None:
        lanes, self.builder.line = self.lanes, phi.line
        varying = self.plan.values.stride(phi) is None
        bits = lanes.modular_bits(phi, phi.operands)
        value, *others = (
            lanes.vector(v, bits) if varying else lanes.scalar(v) for v in phi.operands
        )
        for other, source in zip(others, phi.blocks[1:], strict=True):
            value = self.masks.choose(self._edges[source, block], other, value)
        if varying:
            lanes.define(phi, value)
        else:
            lanes.scalars[phi] = value

    def _instruction(self, it: ir.Instruction, mask: Mask) -> None:
        lanes, self.builder.line = self.lanes, it.line
        if it in self.plan.accesses:
            move = self.memory.load if it.op == "load" else self.memory.store
            move(self.plan.accesses[it], mask)
        elif self.plan.values.stride(it) is None:
            lanes.packetize(it, mask)
        else:

            def copy() -> list[ir.Value]:
                twin = self.builder.copy(it, it.type, *map(lanes.scalar, it.operands))
                if self.plan.values.stride(it) == 0:  # the back end counts loops by these
                    twin.flags = it.flags
                return [twin]

            wanted = TRUE if is_speculatable(it) else self.masks.any(mask)
            [lanes.scalars[it]] = self.builder.when(wanted, copy)

    def _guarded(self, condition: ir.Value, work: Callable[[], list[ir.Value]]) -> list[ir.Value]:
        """Branch around some work. What it returns is zero where it is skipped."""
        if condition == TRUE:
            return work()
        lanes, zeros = self.lanes, list[ir.Value]()
        known = {*lanes.scalars, *lanes.packets}
        defined: list[ir.Value] = []

        def then() -> list[ir.Value]:
            results = work()
            self.memory.flush()
            zeros.extend(ir.Constant(each.type, 0) for each in results)
            defined.extend(each for each in (*lanes.scalars, *lanes.packets) if each not in known)
            return results + [lanes.scalars.get(v) or lanes.packets[v].vector for v in defined]

        self.memory.flush()
        merged = self.builder.when(condition, then, zeros)
        for value, phi in zip(defined, merged[len(zeros) :], strict=True):
            if value in lanes.scalars:
                lanes.scalars[value] = phi
            else:
                lanes.packets[value] = lanes.packets[value]._replace(vector=phi)
        return merged[: len(zeros)]

    def _inner_loop(self, region: Region, predicate: Predicate) -> None:
        exits, is_divergent = region.loop.exits, region.loop in self.plan.values.divergent
        wanted = self.builder.apply("and", predicate.entered, self.masks.any(predicate.mask))
        self.memory.flush()
        run = self._divergent_loop if is_divergent else self._uniform_loop
        taken = self._guarded(wanted, partial(run, region, predicate.mask))
        for edge, how in zip(exits, taken, strict=True):
            if is_divergent:
                self._edges[edge] = Predicate(predicate.entered, how)
            else:
                self._edges[edge] = Predicate(how, predicate.mask) if exits[1:] else predicate

    def _phi_values(self, loop: ir.Loop, source: ir.Block) -> list[ir.Value]:
        return [
            self.lanes.vector(phi.incoming(source), self.lanes.kept_bits(phi))
            if self.plan.values.stride(phi) is None
            else self.lanes.scalar(phi.incoming(source))
            for phi in loop.header.phis
            if phi in self.plan.demand
        ]

    def _iteration(self, region: Region, state: list[ir.Value], mask: Mask) -> Predicate:
        """One pass over an inner loop's body. Returns the predicate of its back edge."""
        loop = region.loop
        live = [phi for phi in loop.header.phis if phi in self.plan.demand]
        for phi, value in zip(live, state, strict=True):
            if value.type.lanes:
                self.lanes.define(phi, value)
            else:
                self.lanes.scalars[phi] = value
        self.masks.occupied.append(mask)
        self._region(region, Predicate(TRUE, mask))
        self.memory.flush()
        self.masks.occupied.pop()
        return self._edges[loop.latches[0], loop.header]

    def _uniform_loop(self, region: Region, mask: Mask) -> list[ir.Value]:
        """Returns whether each exit was taken."""
        loop = region.loop

        def body(state: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            again = self._iteration(region, state, mask)
            return self._phi_values(loop, loop.latches[0]), again.entered

        self.builder.repeat(loop.header.name, self._phi_values(loop, loop.entries[0]), body)
        return [self._edges[edge].entered for edge in loop.exits]

    def _divergent_loop(self, region: Region, mask: Mask) -> list[ir.Value]:
        """Runs until no lane is left in it. Returns the lanes that took each exit."""
        loop, lanes, masks, builder = region.loop, self.lanes, self.masks, self.builder
        members, exits = loop.instructions(), loop.exits
        users = (self.plan.values.homes.keys() & self.plan.demand.keys()) - set(members)
        wanted = {v for it in (*users, *self.plan.carried) for v in it.operands}
        escaping = [it for it in members if it in wanted and it in self.plan.demand]
        count = len(exits) + len(escaping)

        def body(state: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            active, left, kept = state[0], state[1 : 1 + len(exits)], state[1 + len(exits) :]
            staying = masks.active(self._iteration(region, state[1 + count :], active))
            results = [staying]
            for edge, so_far in zip(exits, left, strict=True):
                results.append(builder.apply("or", so_far, masks.active(self._edges[edge])))
            for it, old in zip(escaping, kept, strict=False):
                results.append(builder.select(active, lanes.vector(it, lanes.kept_bits(it)), old))
            return results + self._phi_values(loop, loop.latches[0]), builder.any(staying)

        initial = [masks.active(Predicate(TRUE, mask)), *[ir.Constant(masks.type, 0)] * len(exits)]
        initial += [lanes.vector(ir.Undefined(it.type), lanes.kept_bits(it)) for it in escaping]
        initial += self._phi_values(loop, loop.entries[0])
        final = builder.repeat(loop.header.name, initial, body)
        for it, vector in zip(escaping, final[1 + len(exits) :], strict=False):
            lanes.scalars.pop(it, None)
            lanes.captured.add(it)
            lanes.define(it, vector)
        return final[1 : 1 + len(exits)]

    def _print(self) -> None:
        """Every printf of one lane comes before any of the next."""
        builder, lanes = self.builder, self.lanes
        blocks: dict[ir.Block, list[ir.Instruction]] = {}
        for it in self.plan.printing:
            blocks.setdefault(self.plan.values.homes[it], []).append(it)
        active = {block: self.masks.active(self._blocks[block]) for block in blocks}

        def run(instructions: list[ir.Instruction], lane: ir.Value) -> list[ir.Value]:
            for it in instructions:
                builder.line = it.line
                builder.copy(it, ir.VOID, *(lanes.lane(each, lane) for each in it.operands))
            return []

        def work(lane: ir.Value) -> ir.Value:
            for block, instructions in blocks.items():
                builder.when(builder.extract(active[block], lane), partial(run, instructions, lane))
            return lane

        def every_lane() -> list[ir.Value]:
            lanes.each_lane(None, ir.VOID, work, name=PRINTING_LOOP)
            return []

        if blocks:
            wanted: ir.Value = FALSE
            for mask in active.values():
                wanted = builder.apply("or", wanted, builder.any(mask))
            builder.when(wanted, every_lane)
