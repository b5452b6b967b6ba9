"""Where each cell is live, as an integer with a bit for each point of the function.

Instruction `k` reads at point `2k` and writes at point `2k + 1`.
"""

from collections import defaultdict

from aieplug.compiler.backend.machine.code import Block, Function, Op, Var


class Liveness:
    def __init__(self, function: Function) -> None:
        self.ops: list[Op | None] = []  # None ends each block
        self.live: defaultdict[int, int] = defaultdict(int)
        self.written: defaultdict[int, int] = defaultdict(int)
        self.clobbered: defaultdict[str, int] = defaultdict(int)
        self.weights: defaultdict[Var, int] = defaultdict(int)  # uses, by how often they run
        accesses = {
            block: [(op, op.uses(), op.definitions()) for op in block.ops]
            for block in function.blocks
        }
        self.on_entry: dict[Block, set[int]] = {}
        killed: dict[Block, set[int]] = {}
        for block in function.blocks:
            needed, killed[block] = self.on_entry.setdefault(block, set()), set()
            for _, uses, definitions in reversed(accesses[block]):
                for reg in definitions:
                    needed.difference_update(reg.cells)
                    killed[block].update(reg.cells)
                for reg in uses:
                    needed.update(reg.cells)
        changed = True
        while changed:
            changed = False
            for block in reversed(function.blocks):
                before = len(self.on_entry[block])
                self.on_entry[block] |= self.on_exit(block) - killed[block]
                changed |= len(self.on_entry[block]) != before
        for block in function.blocks:
            start = 2 * len(self.ops)
            self.ops += [*block.ops, None]
            point = 2 * len(self.ops) - 2
            last_use = dict.fromkeys(self.on_exit(block), point + 1)
            for op, uses, definitions in reversed(accesses[block]):
                point -= 2
                for unit in op.clobbers:
                    self.clobbered[unit] |= 2 << point
                for reg in definitions:
                    self.weights[reg.var] += block.weight
                    for cell in reg.cells:
                        self.written[cell] |= 2 << point
                        self.live[cell] |= (2 << last_use.pop(cell, point + 1)) - (2 << point)
                for reg in uses:
                    self.weights[reg.var] += block.weight
                    for cell in reg.cells:
                        last_use.setdefault(cell, point)
            for cell, end in last_use.items():
                self.live[cell] |= (2 << end) - (1 << start)

    def on_exit(self, block: Block) -> set[int]:
        return set().union(*(self.on_entry[each] for each in block.successors))

    def masks(self, var: Var) -> list[int]:
        return [self.live[cell] for cell in var.whole.cells]
