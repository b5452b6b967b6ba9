"""Run-time parameters, ours and Riallto's: named words of an instruction stream."""

import numbers
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aieplug.errors import UsageError
from aieplug.formats.files.binary import WORD
from aieplug.formats.streams.commands import PatchAddress
from aieplug.formats.streams.instructions import Instructions, read_instructions

SCALAR_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "bfloat16")
RESERVED_NAMES = ("profile", "log", "trace", "timeout", "progress")  # by Runner.run


@dataclass(frozen=True, slots=True)
class Parameter:
    kernel: str
    name: str
    c_type: str  # in a design built here, one of SCALAR_TYPES
    default: int
    words: tuple[int, ...]  # where the stream holds its value

    @property
    def full_name(self) -> str:
        return f"{self.kernel}.{self.name}" if self.kernel else self.name

    @property
    def values(self) -> range:
        sized = re.fullmatch(r"(u?)int(8|16|32)_t", self.c_type)
        if not sized:
            return range(-(1 << 31), 1 << 32)
        bits = int(sized[2])
        if sized[1]:
            return range(1 << bits)
        # Riallto's applications declare pixel thresholds as int8_t, and set them up to 255.
        return range(-(1 << bits - 1), 256 if bits == 8 else 1 << bits - 1)


def apply_parameters(instructions: Instructions, values: Mapping[Parameter, int]) -> Instructions:
    changes = {word: value & WORD for each, value in values.items() for word in each.words}
    return change_writes(instructions, changes)


def change_writes(instructions: Instructions, changes: Mapping[int, int]) -> Instructions:
    """New values for some words. Address patches stay as they were loaded."""
    words = np.frombuffer(instructions.data, "<u4").copy()
    words[list(changes)] = list(changes.values())
    changed = read_instructions(words.tobytes())
    pairs = zip(instructions.commands, changed.commands, strict=False)
    commands = tuple(old if isinstance(old, PatchAddress) else new for old, new in pairs)
    return replace(changed, commands=commands)


def resolve_parameters(
    parameters: Sequence[Parameter], given: Mapping[str, object]
) -> dict[Parameter, int]:
    """Check values given by port name, or by `kernel.port`."""
    values = {}
    for name, value in given.items():
        parameter = _find(parameters, name)
        if parameter in values:
            raise UsageError(f"parameter {parameter.full_name!r} is given twice")
        what = f"parameter {name!r}"
        if parameter.c_type in SCALAR_TYPES:
            values[parameter] = scalar_bits(value, parameter.c_type, what)
        else:
            values[parameter] = checked_integer(value, parameter.values, what)
    return values


def scalar_bits(value: Any, kind: str, what: str) -> int:
    """The word in which a core takes a number of that NumPy type."""
    if kind not in SCALAR_TYPES:
        raise UsageError(f"{what} cannot be {kind}; choose from {', '.join(SCALAR_TYPES)}")
    if "int" in kind:
        limits = np.iinfo(np.dtype(kind))
        return checked_integer(value, range(limits.min, limits.max + 1), what) & WORD
    is_bfloat16 = isinstance(value, np.generic) and value.dtype.name == "bfloat16"
    if not (is_bfloat16 or isinstance(value, numbers.Real)):
        raise UsageError(f"{what} takes a number, not {value!r}")
    try:
        real = np.array(float(value), number_type(kind))
    except OverflowError:
        raise UsageError(f"{what} is too large for a {kind}") from None
    return int.from_bytes(real.tobytes(), "little")


def number_type(name: str) -> Any:
    """The package that has bfloat16 is slow to import, so it is left until it is needed."""
    if name != "bfloat16":
        return name
    from ml_dtypes import bfloat16

    return bfloat16


def checked_integer(value: Any, allowed: range, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f"{what} takes an integer, not {value!r}") from None
    if number not in allowed:
        raise UsageError(f"{what} takes {allowed.start} to {allowed.stop - 1}, not {number}")
    return number


def _find(parameters: Sequence[Parameter], name: str) -> Parameter:
    found = [each for each in parameters if name in (each.name, each.full_name)]
    if len(found) == 1:
        return found[0]
    if found:
        choices = ", ".join(repr(each.full_name) for each in found)
        raise UsageError(f"parameter {name!r} is ambiguous; name one of {choices}")
    choices = ", ".join(map(repr, dict.fromkeys(each.name for each in parameters))) or "none"
    raise UsageError(f"there is no parameter {name!r}; the design has {choices}")
