"""Runs a small subset of typed Python as host machine code.

`records` declares the data, `functions` describes the code, `intrinsics` reaches raw memory,
`compiler` defines the subset, and `NativeModule` makes the functions callable.
"""

import ctypes
from collections.abc import Callable, Collection
from typing import Any, cast

from aieplug_sim.jit.engine import cached_library

from .functions import Function, signature, symbol
from .records import is_record


class NativeModule:
    """Compiles `entries` and all that they call, or loads them from the cache.

    Where an `if` tests a name that is among those `off`, only its `else` is compiled.
    """

    def __init__(self, name: str, *entries: Callable[..., Any], off: Collection[str] = ()) -> None:
        def make_ir() -> str:
            from .compiler import compile_functions

            return compile_functions(entries, off)

        self._library = cached_library(name, make_ir)

    def bind(self, entry: Function) -> Function:
        """The compiled form of an entry, good for as long as this module lives."""
        parameters, _ = signature(entry)
        types = [ctypes.POINTER(t) if is_record(t) else ctypes.c_int64 for t in parameters.values()]
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *types)
        return cast(Function, prototype(self._library.address(symbol(entry))))
