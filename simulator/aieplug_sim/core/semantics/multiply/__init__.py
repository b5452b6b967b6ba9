"""The vector slot: multiplies and accumulator arithmetic.

`accumulate` has the instructions. Each reads its `configuration`, which selects a shape for its
`operands`. `shapes` brings their elements together, to be summed as integer `products` or by the
float `adder`.
"""

from . import accumulate  # noqa: F401
