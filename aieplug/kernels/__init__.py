"""Kernels from source: `aieplug.kernel` and `aieplug.cpp_kernel`."""

from aieplug.kernels.compiled import CompiledKernel
from aieplug.kernels.cpp import cpp_kernel
from aieplug.kernels.magic import load_ipython_extension
from aieplug.kernels.python import kernel

__all__ = ["CompiledKernel", "cpp_kernel", "kernel", "load_ipython_extension"]
