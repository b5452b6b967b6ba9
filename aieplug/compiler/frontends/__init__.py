"""Python, C++ and OpenCL C kernels, each to an `ir.ScalarKernel`.

`language` has the names that Python kernels use, and `python/` and `clang/` are the two front ends.
`arguments` gives the parameters that either finds their shapes.
"""

import re

from aieplug.errors import CompileError

_LONGEST_SOURCE = 1 << 20  # characters


def checked_text(source: str) -> str:
    """A kernel's text with no byte-order mark, and with plain newlines."""
    if len(source) > _LONGEST_SOURCE:
        raise CompileError(f"a kernel's source has at most {_LONGEST_SOURCE:,} characters")
    return re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
