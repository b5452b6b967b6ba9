"""Kernels from source: `aieplug.kernel` and `aieplug.cpp_kernel`.

`python` and `cpp` each put a front end under `compiled`, which builds for a call's shapes and hands
the object code to `aieplug.single_kernel`. `in_graph` hands it to a worker of a graph instead.
`magic` brings `cpp` to Jupyter.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aieplug.kernels.compiled import CompiledKernel
    from aieplug.kernels.cpp import cpp_kernel
    from aieplug.kernels.magic import load_ipython_extension
    from aieplug.kernels.python import kernel

__all__ = ["CompiledKernel", "cpp_kernel", "kernel", "load_ipython_extension"]
_HOMES = dict(zip(__all__, ("compiled", "cpp", "python", "magic"), strict=True))


def __getattr__(name: str) -> Any:
    """On first use, so that a Python kernel starts without the front end for C++."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
