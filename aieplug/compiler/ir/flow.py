"""Block order, dominators and natural loops. Each is a snapshot of the function as it is now."""

from dataclasses import dataclass, field

from aieplug.compiler.ir.values import Block, Constant, Function, Instruction


def reverse_postorder(function: Function) -> list[Block]:
    """The reachable blocks, each before its successors except along back edges."""
    entry = function.blocks[0]
    order, seen, stack = [], {entry}, [(entry, reversed(entry.successors))]
    while stack:
        successor = next((each for each in stack[-1][1] if each not in seen), None)
        if successor is None:
            order.append(stack.pop()[0])
        else:
            seen.add(successor)
            stack.append((successor, reversed(successor.successors)))
    return order[::-1]


class Dominators:
    """By the iteration of Cooper, Harvey and Kennedy."""

    def __init__(self, function: Function) -> None:
        self.order = reverse_postorder(function)
        self.rank = {block: rank for rank, block in enumerate(self.order)}
        self.immediate = {self.order[0]: self.order[0]}  # the entry is its own
        predecessors = function.predecessors()
        changed = True
        while changed:
            changed = False
            for block in self.order[1:]:
                nearest, *others = (p for p in predecessors[block] if p in self.immediate)
                for other in others:
                    nearest = self.common(nearest, other)
                changed |= self.immediate.get(block) is not nearest
                self.immediate[block] = nearest

    def common(self, a: Block, b: Block) -> Block:
        """The nearest block that dominates both."""
        while a is not b:
            if self.rank[a] > self.rank[b]:
                a = self.immediate[a]
            else:
                b = self.immediate[b]
        return a

    def dominates(self, a: Block, b: Block) -> bool:
        return self.rank[a] <= self.rank[b] and self.common(a, b) is a


@dataclass(eq=False)
class Loop:
    header: Block
    blocks: list[Block]  # in reverse postorder, with those of inner loops
    latches: list[Block]
    entries: list[Block]  # the header's predecessors outside the loop
    parent: "Loop | None" = field(default=None, repr=False)
    children: list["Loop"] = field(default_factory=list)

    def instructions(self) -> list[Instruction]:
        return [each for block in self.blocks for each in block.instructions]

    @property
    def exits(self) -> list[tuple[Block, Block]]:
        """The edges that leave the loop."""
        inside = set(self.blocks)
        return [(a, b) for a in self.blocks for b in a.successors if b not in inside]

    @property
    def depth(self) -> int:
        return 1 + self.parent.depth if self.parent else 1


def natural_loops(function: Function, dominators: Dominators | None = None) -> list[Loop]:
    """Every loop, outer ones before those inside them."""
    dominators = dominators or Dominators(function)
    predecessors = {
        block: [each for each in before if each in dominators.immediate]
        for block, before in function.predecessors().items()
    }
    loops: list[Loop] = []
    innermost: dict[Block, Loop] = {}
    for header in dominators.order:
        latches = [each for each in predecessors[header] if dominators.dominates(header, each)]
        if not latches:
            continue
        inside, pending = {header}, list(latches)
        while pending:
            if (block := pending.pop()) not in inside:
                inside.add(block)
                pending += predecessors[block]
        blocks = sorted(inside, key=dominators.rank.__getitem__)
        entries = [each for each in predecessors[header] if each not in inside]
        parent = innermost.get(header)
        loops.append(Loop(header, blocks, latches, entries, parent))
        innermost |= dict.fromkeys(blocks, loops[-1])
        if parent:
            parent.children.append(loops[-1])
    return loops


def constant_turns(loop: Loop) -> int | None:
    """How often a rotated loop runs, if its latch tests a counter with constant ends."""
    if len(loop.latches) != 1 or len(loop.entries) != 1:
        return None
    branch = loop.latches[0].terminator
    match branch.operands:
        case [Instruction("icmp", operands=[tested, Constant() as end]) as test]:
            pass
        case _:
            return None
    for phi in loop.header.phis:
        match phi.incoming(loop.entries[0]), phi.incoming(loop.latches[0]):
            case Constant() as start, Instruction("add", operands=[old, Constant() as step]) as new:
                if old is not phi or tested not in (phi, new) or not step.bits:
                    continue
                distance = end.signed - start.signed - step.signed * (tested is new)
                relation = test.predicate[-2:]
                if branch.blocks[0] is not loop.header:
                    relation = {"eq": "ne", "gt": "le", "lt": "ge"}.get(relation, "")
                if relation in ("le", "ge"):
                    return max(distance // step.signed + 2, 1)
                if relation in ("ne", "lt", "gt"):
                    return max(1 - -distance // step.signed, 1)
    return None
