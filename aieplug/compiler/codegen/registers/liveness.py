"""Where each cell is live, as an integer with a bit for each point of the function.

Instruction `k` reads at point `2k` and writes at point `2k + 1`.
"""

from collections import defaultdict

from aieplug.compiler.codegen.machine.code import Block, Function, Op, Var


class Liveness:
    def __init__(self, function: Function) -> None:
        self.ops: list[Op | None] = []  # None ends each block
        self.live: defaultdict[int, int] = defaultdict(int)
        self.written: defaultdict[int, int] = defaultdict(int)
        self.clobbered: defaultdict[str, int] = defaultdict(int)
        self.weights: defaultdict[Var, int] = defaultdict(int)  # uses, by how often they run
        self.on_entry = live_on_entry(function)
        for block in function.blocks:
            start = 2 * len(self.ops)
            self.ops += [*block.ops, None]
            point = 2 * len(self.ops) - 2
            last_use = dict.fromkeys(_on_exit(block, self.on_entry), point + 1)
            weight = block.weight
            for op in reversed(block.ops):
                point -= 2
                for unit in op.clobbers:
                    self.clobbered[unit] |= 2 << point
                for reg in op.definitions():
                    self.weights[reg.var] += weight
                    for cell in reg.cells:
                        self.written[cell] |= 2 << point
                        self.live[cell] |= (2 << last_use.pop(cell, point + 1)) - (2 << point)
                for reg in op.uses():
                    self.weights[reg.var] += weight
                    for cell in reg.cells:
                        last_use.setdefault(cell, point)
            for cell, end in last_use.items():
                self.live[cell] |= (2 << end) - (1 << start)

    def masks(self, var: Var) -> list[int]:
        return [self.live[cell] for cell in var.whole.cells]


def live_on_entry(function: Function) -> dict[Block, set[int]]:
    """The cells that each block needs of those before it."""
    on_entry = {block: set[int]() for block in function.blocks}
    killed = {block: set[int]() for block in function.blocks}
    for block, needed in on_entry.items():
        for op in reversed(block.ops):
            for reg in op.definitions():
                needed.difference_update(cells := reg.cells)
                killed[block].update(cells)
            for reg in op.uses():
                needed.update(reg.cells)
    changed = True
    while changed:
        changed = False
        for block in reversed(function.blocks):
            before = len(on_entry[block])
            on_entry[block] |= _on_exit(block, on_entry) - killed[block]
            changed |= len(on_entry[block]) != before
    return on_entry


def _on_exit(block: Block, on_entry: dict[Block, set[int]]) -> set[int]:
    return set().union(*(on_entry[each] for each in block.successors))
