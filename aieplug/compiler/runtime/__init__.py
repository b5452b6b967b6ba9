"""The functions that compiled code calls for what a core cannot do, under compiler-rt's names.

`floats` and `integers` are written in the kernel language, and `memory.ll` in IR. `softening` makes
a kernel call them. Floats come and go as integers with the same bits.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import add_function
from aieplug.compiler.runtime import floats, integers
from aieplug.compiler.runtime.floats import FORMATS
from aieplug.compiler.runtime.softening import soften

__all__ = ["NAMES", "library", "soften"]

# A recipe is a Python function and its arguments, among which dtypes are the C parameters.
Recipe = tuple[Any, ...]
_INTEGERS: dict[str, tuple[np.dtype[Any], ...]] = {
    "si": (np.dtype("i4"), np.dtype("u4")),
    "di": (np.dtype("i8"), np.dtype("u8")),
}
_MEMORY = ("memcpy", "memmove", "memset")


def _float_recipes(letters: str, suffix: str, real: Any) -> Iterator[tuple[str, Recipe]]:
    format = FORMATS[letters]
    word = np.dtype(format.word)
    yield f"__add{letters}3", (floats.add, format, word, word)
    yield f"__sub{letters}3", (floats.subtract, format, word, word)
    yield f"__mul{letters}3", (floats.multiply, format, word, word)
    yield f"__div{letters}3", (floats.divide, format, word, word)
    yield f"fmod{suffix}", (floats.remainder, format, word, word)
    yield f"sqrt{suffix}", (floats.square_root, format, word)
    yield f"__unord{letters}2", (floats.is_unordered, real, word, word)
    for mode in ("floor", "ceil", "trunc", "rint", "round"):
        yield mode + suffix, (floats.to_whole, mode, format, word)
    for name, unordered in {"eq": 1, "ne": 1, "lt": 1, "le": 1, "gt": -1, "ge": -1}.items():
        yield f"__{name}{letters}2", (floats.compare, real, unordered, word, word)
    for size, (_, unsigned) in _INTEGERS.items():
        for stem in ("__fix", "__fixuns"):
            yield stem + letters + size, (floats.to_integer, format, unsigned.type, word)


def _integer_recipes(size: str, dtype: np.dtype[Any]) -> Iterator[tuple[str, Recipe]]:
    u, un = ("u", "un") if dtype.kind == "u" else ("", "")
    yield f"__{u}div{size}3", (integers.divide, False, dtype, dtype)
    yield f"__{u}mod{size}3", (integers.divide, True, dtype, dtype)
    for letters, format in FORMATS.items():
        yield f"__float{un}{size}{letters}", (floats.from_integer, format, dtype)


def _recipes() -> Iterator[tuple[str, Recipe]]:
    yield from _float_recipes("sf", "f", np.float32)
    yield from _float_recipes("df", "", np.float64)
    for size, dtypes in _INTEGERS.items():
        for dtype in dtypes:
            yield from _integer_recipes(size, dtype)
    (i32, u32), (i64, u64) = _INTEGERS.values()
    yield "__extendsfdf2", (floats.resize, FORMATS["sf"], FORMATS["df"], u32)
    yield "__truncdfsf2", (floats.resize, FORMATS["df"], FORMATS["sf"], u64)
    yield "__truncdfbf2", (floats.resize, FORMATS["df"], FORMATS["bf"], u64)
    yield "__truncsfbf2", (floats.to_bfloat16, u32)
    yield "__muldi3", (integers.multiply_64, u64, u64)
    yield "__ashldi3", (integers.shift_64, True, u64, i32)
    yield "__lshrdi3", (integers.shift_64, False, u64, i32)
    yield "__ashrdi3", (integers.shift_64, False, i64, i32)


_RECIPES = dict(_recipes())
NAMES = frozenset({*_RECIPES, *_MEMORY})


def library(names: Iterable[str]) -> ir.Module:
    """Those functions, in IR with no floats. Some call others of `NAMES`, which are left out."""
    from aieplug.compiler.ir.optimiser import optimise, verified

    module = ir.Module()
    for name in sorted(names):
        if name in _MEMORY:
            text = Path(__file__).with_name("memory.ll").read_text(encoding="utf-8")
            module.add(ir.read_module(str(verified(text))).functions[name])
        else:
            add_function(module, name, *_RECIPES[name])
            soften(module.functions[name])
    module = optimise(module)
    for function in module.functions.values():
        for instruction in function.instructions():
            instruction.line = None  # a profile then charges the function, not this package's files
    return module
