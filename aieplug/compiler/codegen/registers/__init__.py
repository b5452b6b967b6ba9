"""Stage 4: gives registers to all that the pipelined loops left.

`coalescer` removes copies, before the loops are pipelined and again after. `allocator` colours the
lifetimes that `liveness` finds, with `spiller` keeping out what does not fit. `frame` then lays out
the stack.
"""
