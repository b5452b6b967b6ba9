"""Changes scalar code into other scalar code that packetizes better.

Every kernel goes through `canonical_form`, `id_loops` and `invariants`, in that order. The rest pay
only if a loop is then packetized, so `reshape` applies them to a copy: `regular_accesses`,
`division` and `unswitching`.
"""

from collections.abc import Callable

from aieplug.compiler import ir
from aieplug.compiler.ir import editing
from aieplug.compiler.packetizer.analysis.counters import Counter
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory
from aieplug.compiler.packetizer.rewrites.division import multiply_for_division
from aieplug.compiler.packetizer.rewrites.regular_accesses import (
    recompute_carried_values,
    unfold_addresses,
)
from aieplug.compiler.packetizer.rewrites.unswitching import unswitch

Rewrite = Callable[[ir.Loop, Facts, Counter], bool]  # says whether it changed the loop


def reshape(function: ir.Function, name: str, memory: Memory) -> list[str]:
    """Returns the names of the loop's versions."""
    rewrites = recompute_carried_values, unfold_addresses, multiply_for_division
    rewrite_until_done(function, name, memory, *rewrites)
    return unswitch(function, name)


def rewrite_until_done(
    function: ir.Function, name: str, memory: Memory, *rewrites: Rewrite
) -> None:
    """Apply each in turn to a counted loop, until it finds nothing to do."""
    facts = Facts(function, memory)
    for rewrite in rewrites:
        while counter := facts.counter(loop := facts.loop_named(name)):
            if not rewrite(loop, facts, counter):
                break
            editing.tidy(function)
            facts = Facts(function, memory)
