"""Checks memory accesses, and follows what a bad load returns to see whether it matters.

Pipelined loops load beyond their buffers and drop the values, so a bad load only casts a doubt:
its finding, which goes wherever the value goes. Every register and every word of memory has a
shadow to hold one. It is reported if it steers a branch or leaves the tile. Where only some lanes
may be affected, the value gets the benefit of the doubt.
"""

import functools
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from aieplug.arch.instruction import Access
from aieplug.arch.multiplies import ZERO_ACCUMULATOR
from aieplug_sim.core.layout import WORD, Place, register_places
from aieplug_sim.core.probe import Probe
from aieplug_sim.core.state import PAGE_BITS, CheckState, check_offset
from aieplug_sim.core.translation.flight import Effect, Jump, Pending, Running, Store, Write
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Type, Value, pointer, u32, u64, where, zero_unless

from .findings import (
    DETAIL_BITS,
    KIND_SHIFT,
    Kind,
    finding,
    report,
    report_if,
    setting,
)

if TYPE_CHECKING:
    from aieplug_sim.core.translation.pipeline import Pipeline

UNWRITTEN = (1 << 64) - 1  # as a word's shadow; zero is a sound value
_FRESH = 1 << 22  # added to a kind until it is stored, so that a reload keeps the first finding
_SPACING = 16  # keeps the frame from loading two shadows as one vector
_VECTOR_BITS = 128

# Each part of the result comes from the same part of the operands.
_LANEWISE = re.compile(r"vmov$|v(add|sub|addsub|max|maxdiff|min|abs|neg|bneg)(_\w+)?\.[sd]?\d|vbor")
# These may drop any part of an operand.
_SELECTING = re.compile(r"v(shift|sel|shuffle|ext|insert|push|band)|and$|sel\.")
# These finish an unaligned load, which relies on the low address bits being ignored.
_REALIGNING = re.compile(r"v(shift|sel)")
# These fetch whole lines around an address of any alignment, ahead of need.
_STREAMING = re.compile(r"\.(4x\d|compr|sparse|fill|pop|push|flush)")


@functools.cache
def _shadows(isa_name: str) -> dict[str, tuple[Place, ...]]:
    """For each register's parts. Those that hold addresses and modes have none."""
    registers = register_places(isa_name)
    wide = sorted({place for each in registers.values() for place in each if place.mask == WORD})
    assert _SPACING * len(wide) <= CheckState.shadows.size
    homes = {
        place: Place(check_offset("shadows") + _SPACING * index, 2)
        for index, place in enumerate(wide)
    }
    return {
        name: tuple(homes[place] for place in places if place in homes)
        for name, places in registers.items()
    }


def _key(role: str | int) -> str:
    """Of the doubt about an operand, or about a part of a result, among a pending item's values."""
    return f"{role}?"


def _widened(address: Value) -> Value:
    return address.view(u32).astype(u64) & (1 << DETAIL_BITS) - 1


def _is_plain_vector(op: Operation, bits: int) -> bool:
    """Not a stream's line, nor a slot of the stack, which is aligned and is written whole."""
    on_stack = any(access.register.name == "sp" for access in op.instruction.reads)
    return bits >= _VECTOR_BITS and not on_stack and not _STREAMING.search(op.instruction.mnemonic)


class ValueCheck(Probe):
    def __init__(self, pipeline: "Pipeline") -> None:
        super().__init__(pipeline)
        self._shadows = _shadows(pipeline.context.isa.name)
        self._sound = self.frame.constant(u64, 0)
        self._operands: list[list[Value]] = []  # those used in this phase, part by part

    # Operands

    def _register(self, name: str, access: Access | None, parts: int | None) -> list[Value]:
        newer: dict[Place, Value] = {}
        for write in self.pipeline.bypassed(access) if access else ():
            newer.update(self._parts(write))
        places = self._shadows[name][:parts]
        return [newer[p] if p in newer else self.frame.read([p]).view(u64) for p in places]

    def latched(self, running: Running, access: Access) -> None:
        for doubt in self._register(access.register.name, access, 1):
            running.values[_key(access.role)] = doubt

    def read(self, op: Operation, role: str, access: Access | None) -> None:
        values, mnemonic = op.running.values, op.instruction.mnemonic
        if role in values:
            doubts = [values[_key(role)].view(u64)] if _key(role) in values else []
        else:
            name = access.register.name if access else role
            name = op.register(role).name if role in op.instruction.operands else name
            by_part = _LANEWISE.match(mnemonic) or _SELECTING.match(mnemonic)
            # A narrow vector sits in the low part of a register, below whatever was there.
            doubts = self._register(name, access, None if by_part else 1)
        if doubts and role == "acc" and op.has("conf"):
            doubts = [where(op.read("conf") & ZERO_ACCUMULATOR != 0, 0, doubts[0])]
        if doubts and role != "conf":
            self._operands.append(doubts)

    def kept(self, op: Operation, role: str) -> None:
        if self._operands:
            op.running.values[_key(role)] = self._doubt(op)

    def performed(self, op: Operation, meaning: Callable[[Operation], None]) -> None:
        self._operands = []

    # Results

    def _any(self, doubts: Iterable[Value]) -> Value:
        distinct = {each.name: each for each in doubts if each.known != 0}
        return functools.reduce(Value.maximum, distinct.values()) if distinct else self._sound

    def _all(self, doubts: Iterable[Value]) -> Value:
        distinct = {each.name: each for each in doubts}
        if not distinct or any(each.known == 0 for each in distinct.values()):
            return self._sound
        return functools.reduce(Value.minimum, distinct.values())

    def _doubt(self, op: Operation, part: int = 0) -> Value:
        mnemonic, operands = op.instruction.mnemonic, self._operands
        if not _SELECTING.match(mnemonic):
            return self._any(each[part if part < len(each) else 0] for each in operands)
        vectors = [each for each in operands if len(each) > 1]
        doubt = self._all(part for each in vectors or operands for part in each)
        if _REALIGNING.match(mnemonic):
            return where(doubt & Kind.MISALIGNED_LOAD << KIND_SHIFT != 0, 0, doubt)
        return doubt

    def produced(self, op: Operation, result: Effect) -> None:
        if isinstance(result, Store):
            self._check_store(op, result)
            result.values[_key(0)] = self._doubt(op)
        elif isinstance(result, Jump) or result.register == "lc":
            report(self.frame, self._doubt(op))
        else:
            parts = len(self._shadows[result.register])
            for part in range(parts if _LANEWISE.match(op.instruction.mnemonic) else min(parts, 1)):
                result.values[_key(part)] = self._doubt(op, part)

    def requested(self, op: Operation) -> None:
        report(self.frame, self._doubt(op))

    def _parts(self, write: Write) -> dict[Place, Value]:
        return {
            place: write.values.get(_key(part), write.values.get(_key(0), self._sound)).view(u64)
            for part, place in enumerate(self._shadows[write.register])
        }

    def landed(self, result: Pending) -> None:
        if isinstance(result, Write):
            for place, doubt in self._parts(result).items():
                self.frame.write([place], doubt)
        elif isinstance(result, Store):
            shadow = self._shadow("store_pages", result.values["address"], result.bits)
            doubt = (result.values[_key(0)].view(u64) & ~(_FRESH << KIND_SHIFT)).broadcast(
                -(-result.bits // 32)
            )
            if result.bits < 32 or "mask" in result.values:
                doubt = doubt.minimum(shadow.load(doubt.type))
            shadow.store(doubt)

    # Memory

    def _shadow(self, pages: str, address: Value, bits: int) -> Value:
        wide = _widened(address)
        page = (
            self.frame.field(check_offset(pages)).element(wide >> PAGE_BITS, pointer).load(pointer)
        )
        return page.offset((wide & (1 << PAGE_BITS) - max(bits // 8, 4)) << 1)

    def loaded(self, op: Operation, address: Value, type: Type) -> None:
        if _STREAMING.search(op.instruction.mnemonic):
            return
        shadow = self._shadow("load_pages", address, type.bits)
        first, whole = shadow.load(u64), _is_plain_vector(op, type.bits)
        skew = address.view(u32).astype(u64) & type.bits // 8 - 1 if whole else self._sound

        def doubt() -> Value:
            wide = _widened(address)
            found = finding(self.frame, op, Kind.UNDEFINED_LOAD | _FRESH, wide).minimum(first)
            if not whole:
                return found
            last = shadow.offset(8 * (type.bits // 32 - 1)).load(u64)  # it may be partly written
            misaligned = finding(self.frame, op, Kind.MISALIGNED_LOAD, wide)
            return where(skew != 0, misaligned, found.minimum(last))

        self._operands.append([zero_unless(first | skew != 0, doubt)])

    def _check_store(self, op: Operation, store: Store) -> None:
        wide = _widened(store.values["address"])
        bad = setting(self.frame, "missing_pages") >> (wide >> PAGE_BITS) & 1
        if _is_plain_vector(op, store.bits):
            bad |= wide & store.bits // 8 - 1
        report_if(self.frame, op, bad != 0, Kind.BAD_STORE, wide)
