"""Watches where calls lead, and how far the stack grows."""

from aieplug_sim.core.probe import Probe
from aieplug_sim.core.state import check_offset
from aieplug_sim.core.translation.flight import Effect, Jump, Write
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import u32, u64, where

from .findings import Kind, report_if

STACK_TOP_SHIFT = 16  # the address of the bundle that took the stack there is kept below it
_KINDS = {"call": Kind.NULL_CALL, "return": Kind.NULL_RETURN}


class CallCheck(Probe):
    def produced(self, op: Operation, result: Effect) -> None:
        if isinstance(result, Jump) and result.kind in _KINDS and not result.target:
            target = result.values.get("target", op.constant(u32, 0))
            report_if(self.frame, op, target == 0, _KINDS[result.kind], op.constant(u64, 0))


class StackCheck(Probe):
    """Records the stack's extent. It grows upwards; the fabric knows what lies in its way."""

    def produced(self, op: Operation, result: Effect) -> None:
        if not isinstance(result, Write) or result.register != "sp":
            return
        base, top = (self.frame.field(check_offset(name)) for name in ("stack_base", "stack_top"))
        pointer = result.values["data"].view(u32).astype(u64) & self.pipeline.places["sp"][0].mask
        reached = pointer << STACK_TOP_SHIFT | op.address
        if pointer.known is None:  # a constant begins a new stack, as does the first value
            known_base = base.load(u64)
            pointer = where(known_base == 0, pointer, known_base)
            reached = reached.maximum(top.load(u64))
        base.store(pointer)
        top.store(reached)
