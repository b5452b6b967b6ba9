"""A shift by a generated number of bytes, which LLVM has no portable way to do well."""

import functools

from llvmlite import binding as llvm

from .types import u8
from .vector import Value, concatenate, constant, where


@functools.cache
def host_permutes_bytes() -> bool:
    return bool(llvm.get_host_cpu_features().get("avx512vbmi"))


def funnel(low: Value, high: Value, start: Value) -> Value:
    """As many bytes as `low` has, from any `start` in `low`, then `high`, then endless zeros."""
    lanes = len(low)
    start = start.minimum(2 * lanes)
    if lanes != 64 or not host_permutes_bytes():
        # Through memory: several times slower, as the load must wait for the stores to finish.
        return concatenate([low, high, low.like(0)]).window(start, lanes)
    picks = constant(low.function, low.type, range(lanes)) + start.astype(u8)
    vector = low.type.llvm
    callee = f"{vector} @llvm.x86.avx512.vpermi2var.qi.512"
    low.function.declarations.add(f"declare {callee}({vector}, {vector}, {vector})")
    picked = low.derive(low.type, f"call {callee}({low}, {picks}, {high})")
    return where(picks < 2 * lanes, picked, 0)
