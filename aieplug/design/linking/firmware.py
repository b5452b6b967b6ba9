"""The assembly in firmware/: start-up code, and the routines that any program may call."""

from collections.abc import Sequence
from functools import cache

from aieplug.arch.isa import load_isa
from aieplug.arch.objects import ObjectFile
from aieplug.design.linking.sources import assembled
from aieplug.log import include_dir, layout

START, STACK = "__start", "__stack_start"
_CALLS = "// {calls}"
_FILES = {
    layout.CYCLES_FUNCTION: "cycles.s",
    layout.CORE_ID_FUNCTION: "core_id.s",
    layout.STATE_VARIABLE: "log.s",
    layout.START_FUNCTION: "log.s",
    layout.STOP_FUNCTION: "log.s",
    layout.APPEND_FUNCTION: "log.s",
}


def start_up(isa: str, functions: Sequence[str]) -> ObjectFile:
    """Code for address 0 that prepares the core, calls each function in turn, and stops."""
    delay = "nop\n" * load_isa(isa).branch_delay
    calls = "".join(f"jl #{name}\n{delay}" for name in functions)
    return assembled(_text("start.s").replace(_CALLS, calls), isa, "start.s")


def firmware_object(symbol: str, isa: str) -> ObjectFile | None:
    return assembled(_text(_FILES[symbol]), isa, _FILES[symbol]) if symbol in _FILES else None


@cache
def _text(file: str) -> str:
    return (include_dir().parent / file).read_text(encoding="utf-8")
