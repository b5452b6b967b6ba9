"""Control flow in SSA form: where a path stands, and how paths and their values meet."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import numbers
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.numbers import Number


@dataclass(frozen=True)
class Unusable:
    """What a variable holds where it has no one meaning. Only reading it is an error."""

    why: str


UNASSIGNED = Unusable("may have no value here: give it one before the `if` or the loop")
_IR_FIELDS = {Number: "value", Array: "pointer"}
MIXED = Unusable("is not the same kind of thing on every path: use two names")


@dataclass
class Path:
    block: ir.Block  # not yet terminated
    variables: dict[str, Any]
    reached: Any  # which samples are sure to get here; see `Number.samples`
    value: Any = None  # of the expression or the `return` that ends here


def common(a: Any, b: Any) -> Any:
    """A pattern that covers both: `a` itself if they agree, else one whose IR values are blank."""
    if a is b or (type(a) is type(b) and isinstance(a, int | str) and a == b):
        return a
    if isinstance(a, Unusable) or isinstance(b, Unusable):
        return a if isinstance(a, Unusable) else b
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(map(common, a, b))
    if isinstance(a, Array) and isinstance(b, Array) and (a.dtype, a.shape) == (b.dtype, b.shape):
        why = a.why_read_only or b.why_read_only
        return replace(a, pointer=ir.Undefined(ir.PTR), why_read_only=why, offsets=None)
    if not (numbers.is_number(a) and numbers.is_number(b)):
        return MIXED
    a, b = numbers.number(a), numbers.number(b)
    dtype, weak = numbers.covering(a, b)
    bounds = numbers.union(a.bounds, b.bounds) if weak else None
    return Number(ir.Undefined(numbers.ir_type(dtype)), dtype, weak, bounds=bounds)


def with_phis(builder: ir.Builder, pattern: Any, name: str) -> Any:
    """Fill a pattern's blanks with new phis, which have no operands yet."""
    if type(pattern) is tuple:
        return tuple(with_phis(builder, each, name) for each in pattern)
    field = _IR_FIELDS.get(type(pattern))
    if not field or not isinstance(getattr(pattern, field), ir.Undefined):
        return pattern
    phi = builder.phi(getattr(pattern, field).type)
    phi.name = name
    return replace(pattern, **{field: phi})


def feed(builder: ir.Builder, phis: set[ir.Instruction], merged: Any, value: Any) -> None:
    """Give those of `phis` that `merged` has their operands from the builder's block."""
    if isinstance(merged, tuple):
        for pair in zip(merged, value, strict=True):
            feed(builder, phis, *pair)
    phi = getattr(merged, _IR_FIELDS.get(type(merged), ""), None)
    if isinstance(phi, ir.Instruction) and phi in phis:
        if isinstance(merged, Array):
            phi.add_incoming(value.pointer, builder.block)
        else:
            converted = numbers.convert(builder, numbers.number(value), merged.dtype)
            phi.add_incoming(converted, builder.block)


def arrive(path: Path, meeting: Path, line: ir.SourceLine | None) -> None:
    builder, phis = ir.Builder(path.block, line), set(meeting.block.phis)
    for name, merged in meeting.variables.items():
        feed(builder, phis, merged, path.variables.get(name))
    feed(builder, phis, meeting.value, path.value)
    builder.jump(meeting.block)


def join(function: ir.Function, paths: Sequence[Path], line: ir.SourceLine | None) -> Path:
    if len(paths) == 1:
        return paths[0]
    builder = ir.Builder(function.add_block("join"), line)
    first = paths[0].variables
    changed = {
        name
        for path in paths[1:]
        for name in first.keys() | path.variables.keys()
        if path.variables.get(name, UNASSIGNED) is not first.get(name, UNASSIGNED)
    }
    variables = {}
    for name in sorted(changed):
        pattern = reduce(common, (path.variables.get(name, UNASSIGNED) for path in paths))
        variables[name] = with_phis(builder, pattern, name)
    value = with_phis(builder, reduce(common, (path.value for path in paths)), "")
    reached = reduce(operator.or_, (path.reached for path in paths))
    meeting = Path(builder.block, variables, reached, value)
    for path in paths:
        arrive(path, meeting, line)
    return replace(meeting, variables=first | variables)


def blank(value: Any) -> Any:
    """The pattern of a variable that a loop will change."""
    if type(value) is tuple:
        return tuple(map(blank, value))
    return common(value, replace(numbers.number(value))) if numbers.is_number(value) else value


def kind(value: Any) -> Any:
    """What must not change from one turn of a loop to the next."""
    if isinstance(value, tuple):
        return tuple(map(kind, value))
    if isinstance(value, Number):
        return value.dtype, value.weak, value.bounds
    if isinstance(value, Array):
        return value.why_read_only, isinstance(value.pointer, ir.Undefined)
    return type(value)


def unbounded(pattern: Any) -> Any:
    """A loop's variable may go beyond the bounds that it had in its first turns."""
    if type(pattern) is tuple:
        return tuple(map(unbounded, pattern))
    is_blank = isinstance(pattern, Number) and isinstance(pattern.value, ir.Undefined)
    return replace(pattern, bounds=None) if is_blank else pattern
