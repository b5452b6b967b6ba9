"""Scheduled matrix products, on the matrix-multiply instructions.

`recognition` finds a `product` in a nest, and `mapping` cuts it into tiles and blocks as its
schedule says. `code` writes the core's functions, and `dataflow` the design around them.
"""

from aieplug.compiler.schedules.matrix.plan import MatrixPlan, matrix_plan

__all__ = ["MatrixPlan", "matrix_plan"]
