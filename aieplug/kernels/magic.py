"""The `%%aie` cell magic, which `%load_ext aieplug` adds to Jupyter."""

import sys
from typing import Any

from aieplug.errors import Error
from aieplug.kernels.cpp import cpp_kernel


def load_ipython_extension(shell: Any) -> None:
    def aie(line: str, cell: str) -> None:
        """%%aie [FUNCTION]

        Compile a cell of C++ or OpenCL C, and give the kernel its function's name.
        """
        try:
            kernel = cpp_kernel(cell, line.strip() or None)
        except Error as error:
            raise sys.modules["IPython.core.error"].UsageError(str(error)) from None  # no traceback
        shell.user_ns[getattr(kernel, "name", None) or kernel.function] = kernel

    shell.register_magic_function(aie, "cell")
