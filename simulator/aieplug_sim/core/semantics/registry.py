"""Binds the functions that give instructions their meaning to mnemonics.

    @meaning(r"vadd\\.(\\d+)")
    def add(op: Operation, bits: int) -> None: ...

A pattern's groups become arguments, as numbers where they are digits. Mnemonics are matched
without `.2d` or `.3d`, and with any port or converter appended: "vmov scd", "inv flt2fx fx2flt".
Fused loads and stores (`vlda.ups.s32.s8`, `vst.srs.s8.s32`) reach the register form
(`vups.s32.s8`, `vsrs.s8.s32`), with memory in the role of `a` or `dst`.
"""

import functools
import re
from collections.abc import Callable
from enum import Enum, auto
from typing import TypeVar

from aieplug.arch.instruction import Instruction, Register
from aieplug_sim.core.translation.operation import Operation


class Phase(Enum):
    ISSUE = auto()  # in the instruction's own bundle: addresses and loads
    EXECUTE = auto()  # once every operand has been read
    COUNT = auto()  # in the stage that moves on the index of `scd[r31++]`
    REPLY = auto()  # a bundle after it made a request that has an answer


Generator = Callable[[Operation], None]
_Function = TypeVar("_Function", bound=Callable[..., None])

_PORTS = ("ss", "ms", "scd", "mcd", "cntr")
_CONVERTERS = ("flt2fx", "fx2flt")
_reasons: dict[re.Pattern[str], str] = {}
# By name, so that a module whose import Ctrl-C cut short can be imported again.
_bindings: dict[tuple[str, Phase, str], tuple[re.Pattern[str], Phase, Callable[..., None]]] = {}


def meaning(pattern: str, phase: Phase = Phase.EXECUTE) -> Callable[[_Function], _Function]:
    def bind(function: _Function) -> _Function:
        name = f"{function.__module__}.{function.__qualname__}"
        _bindings[pattern, phase, name] = re.compile(pattern), phase, function
        return function

    return bind


def unmodelled(pattern: str, reason: str) -> None:
    """Declare why these instructions have no meaning. Running one is an error that says so."""
    _reasons[re.compile(pattern)] = reason


def _applied(function: Callable[..., None], groups: tuple[str | None, ...]) -> Generator:
    arguments = [int(group) if group and group.isdigit() else group for group in groups]
    return lambda op: function(op, *arguments)


@functools.cache
def lookup(name: str) -> dict[Phase, Generator]:
    phases: dict[Phase, Generator] = {}
    for pattern, phase, function in _bindings.values():
        if match := pattern.fullmatch(name):
            assert phase not in phases, f"{name} has two meanings"
            phases[phase] = _applied(function, match.groups())
    return phases


def _name(instruction: Instruction) -> str:
    ports = [
        operand.name
        for operand in instruction.operands.values()
        if isinstance(operand, Register) and operand.name in _PORTS
    ]
    converters = [role for role in _CONVERTERS if role in instruction.operands]
    mnemonic = instruction.mnemonic.replace(".2d", "").replace(".3d", "")
    return " ".join([mnemonic, *ports, *converters])


def meanings(instruction: Instruction) -> dict[Phase, Generator]:
    return lookup(_name(instruction))


def why_unmodelled(instruction: Instruction) -> str | None:
    name = _name(instruction)
    return next((why for pattern, why in _reasons.items() if pattern.fullmatch(name)), None)
