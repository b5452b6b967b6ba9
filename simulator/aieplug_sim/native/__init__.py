"""Runs a small subset of typed Python as host machine code.

`records` declares the data, `functions` describes the code, `intrinsics` reaches raw memory,
`compiler` defines the subset, `modules` gathers its output, and `NativeModule` makes the functions
callable.
"""

import ctypes
from collections.abc import Collection
from typing import cast

from aieplug_sim.jit.cache import cached
from aieplug_sim.jit.engine import Library, compile_modules

from .functions import AnyFunction, Function, signature, symbol
from .records import is_record


class NativeModule:
    """Compiles `entries` and all that they call, or loads them from the cache.

    Where an `if` tests a name that is among those `off`, only its `else` is compiled. Only those
    that are `hot`, with what they call, get LLVM's whole optimiser, which vectorises loops.
    """

    def __init__(
        self,
        name: str,
        *entries: AnyFunction,
        off: Collection[str] = (),
        hot: Collection[AnyFunction] = (),
    ) -> None:
        def make_object() -> bytes:
            from .compiler import compile_functions
            from .modules import module_of

            definitions = compile_functions(entries, off)
            called = [each for each in hot if each in definitions]
            plain = module_of(definitions, entries, imported=called)
            return compile_modules(plain, hot=module_of(definitions, called))

        self._library = Library(cached(name, make_object))

    def bind(self, entry: Function) -> Function:
        """The compiled form of an entry, good for as long as this module lives."""
        parameters, _ = signature(entry)
        types = [ctypes.POINTER(t) if is_record(t) else ctypes.c_int64 for t in parameters.values()]
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *types)
        return cast(Function, prototype(self._library.address(symbol(entry))))
