"""Floats, held as their `bits`: `conversion`, bfp16 `blocks` and `elementary` functions.

Their sums and products are in `multiply`.
"""

from . import blocks, conversion, elementary  # noqa: F401
