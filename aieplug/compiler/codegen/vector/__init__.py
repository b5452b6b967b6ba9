"""The vector half of selection.

`selector` hands each instruction that `support` admits to one of these, which say in a `forms.Form`
where they left its bits:

memory          loads and stores
lanes, masks    the vector adder, and comparisons
sums, scaling   integers in the accumulators, through `multiplier` and `filters`
floats          the float adder and multiplier
shuffles        rearrangements, through `routing`
matrices        the multiplier's matrix shapes

What none of them can do, `expansions` and `exact_floats` rewrite as `expression`s that they can.
`spelling` hides how the two instruction sets differ. `cost` prices code for the packetizer, by
running the same selection against a `tally`.
"""

from aieplug.compiler.codegen.vector.cost import code_size, loop_cycles
from aieplug.compiler.codegen.vector.selector import VectorSelector
from aieplug.compiler.codegen.vector.support import selectable

__all__ = ["VectorSelector", "code_size", "loop_cycles", "selectable"]
