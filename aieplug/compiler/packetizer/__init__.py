"""Turns a scalar kernel into a function that runs a range of work items, a vector at a time.

`rewrites/` puts the kernel in loops over its ids. `chooser` then tries each loop at several widths:
`analysis/` plans it, `vectors/` builds it, and `cost` judges it. `explanation` words the outcome.
Apart from these, `pieces/` proves how the work may be cut up.
"""

from dataclasses import dataclass

from aieplug.compiler import ir
from aieplug.compiler.ir import editing
from aieplug.compiler.packetizer.analysis import MOST_LANES
from aieplug.compiler.packetizer.analysis.facts import Facts
from aieplug.compiler.packetizer.chooser import Chooser, Version
from aieplug.compiler.packetizer.cost import Costs
from aieplug.compiler.packetizer.explanation import Outcome, Quote, explain
from aieplug.compiler.packetizer.pieces import Reach, Split, find_overrun, find_split, only_loop
from aieplug.compiler.packetizer.rewrites.canonical_form import working_copy
from aieplug.compiler.packetizer.rewrites.id_loops import limit_to_piece, wrap_in_id_loops
from aieplug.compiler.packetizer.rewrites.invariants import simplify_loops
from aieplug.compiler.packetizer.vectors.array_margins import (
    align_local_arrays,
    pad_local_arrays,
    with_decoys,
)

__all__ = ["Packetized", "Reach", "Split", "find_overrun", "find_split", "packetize"]


@dataclass
class Packetized:
    module: ir.Module
    function: ir.Function
    scalar: ir.Function  # in its loops, before packetizing
    outcomes: list[Outcome]

    @property
    def lanes(self) -> int:
        """Of the widest loop; 1 if all are scalar."""
        return max((each.lanes for each in self.outcomes), default=1)

    def explain(self, quote: Quote) -> str:
        """`quote` gives the text of a source line."""
        return explain(self.outcomes, self.scalar, self.function, quote)


def packetize(
    kernel: ir.ScalarKernel,
    isa: str,
    *,
    vectorise: bool = True,
    ranged: bool = False,
    granule: int = MOST_LANES,
    lanes: int | None = None,
) -> Packetized:
    """The function runs every work item or, with `ranged`, one piece of those that `find_split`
    describes: two more arguments then give its first index and its end, and `granule` is the
    split's. `lanes` (16, 32 or 64) overrides the choice by cost."""
    function, memory = working_copy(kernel)
    if kernel.size:
        wrap_in_id_loops(function, kernel.size, memory, granule if ranged else None, flatten=True)
    elif ranged:
        name = only_loop(function, memory)
        assert name, "find_split says whether a kernel can run in pieces"
        facts = Facts(function, memory)
        limit_to_piece(facts.loop_named(name), facts, granule)
    simplify_loops(function, memory)
    editing.name_uniquely(function)
    version = Version(function)
    if vectorise:
        memory = with_decoys(memory) if ranged else memory
        align_local_arrays(function, memory)
        version = Chooser(memory, Costs(isa), lanes).choose(function)
        pad_local_arrays(version.function, memory)
    used = {operand for each in version.function.instructions() for operand in each.operands}
    idle = set(memory.decoys.values()) - used
    globals = {name: each for name, each in memory.globals.items() if ir.Symbol(name) not in idle}
    module = ir.Module(kernel.module.functions | {kernel.name: version.function}, globals)
    return Packetized(module, version.function, function, version.outcomes)
