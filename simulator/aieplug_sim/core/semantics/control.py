"""Jumps, calls and the end of a program."""

from aieplug_sim.core.state import Service
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import u32

from .registry import meaning
from .scalar import add_with_carry


@meaning("j")
def jump(op: Operation) -> None:
    op.jump(op.read("target"))


@meaning("j(n?)z")
def branch(op: Operation, negated: str) -> None:
    tested = op.read("cond")
    op.jump(op.read("target"), when=tested != 0 if negated else tested == 0)


@meaning("jnzd")
def count_down(op: Operation) -> None:
    count = op.read("cond")
    op.jump(op.read("target"), when=count != 0)
    add_with_carry(op, count, count.like(-1), 0)


@meaning("jl")
def call(op: Operation) -> None:
    op.jump(op.read("target"), "call")
    op.write("lr", op.constant(u32, op.return_address()))


@meaning("ret")
def leave(op: Operation) -> None:
    op.jump(op.read("lr"), "return")


@meaning("done")
def done(op: Operation) -> None:
    op.request(Service.DONE)


@meaning("event")
def event(op: Operation) -> None:
    op.request(Service.EVENT, op.read("a"))


@meaning(r"event\.(warning|error)")
def named_event(op: Operation, name: str) -> None:
    op.request(Service.EVENT, 2 if name == "warning" else 3)
