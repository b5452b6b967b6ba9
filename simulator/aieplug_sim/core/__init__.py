"""A compute core: its machine code, translated into host code.

The fabric holds a `core.Core` for each tile, and shares its `state`, in which `layout` places the
registers. `dispatch` runs translated code until it meets a bundle that has none. The core then
asks its `program` for a region, which comes from the cache or from `translation`, with the meaning
of each instruction from `semantics`. A `probe` adds code of its own: see `meter` and `checks`.
"""
