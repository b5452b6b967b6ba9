"""Control flow in SSA form: where a path stands, and how paths and their values meet."""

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
    bounds = None
    if weak and a.bounds and b.bounds:
        bounds = min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])
    return Number(ir.Undefined(numbers.ir_type(dtype)), dtype, weak, bounds=bounds)


def with_phis(builder: ir.Builder, pattern: Any, name: str) -> Any:
    """Fill a pattern's blanks with new phis, which have no operands yet."""
    if isinstance(pattern, tuple) and type(pattern) is tuple:
        return tuple(with_phis(builder, each, name) for each in pattern)
    field = {Number: "value", Array: "pointer"}.get(type(pattern))
    if not field or not isinstance(getattr(pattern, field), ir.Undefined):
        return pattern
    phi = builder.phi(getattr(pattern, field).type)
    phi.name = name
    return replace(pattern, **{field: phi})


def feed(builder: ir.Builder, target: ir.Block, merged: Any, value: Any) -> None:
    """Give the phis that `merged` has in `target` their operands from the builder's block."""
    if isinstance(merged, tuple):
        for pair in zip(merged, value, strict=True):
            feed(builder, target, *pair)
    phi = getattr(merged, {Number: "value", Array: "pointer"}.get(type(merged), ""), None)
    if isinstance(phi, ir.Instruction) and phi in target.phis:
        if isinstance(merged, Array):
            phi.add_incoming(value.pointer, builder.block)
        else:
            converted = numbers.convert(builder, numbers.number(value), merged.dtype)
            phi.add_incoming(converted, builder.block)


def arrive(path: Path, meeting: Path, line: ir.SourceLine | None) -> None:
    builder = ir.Builder(path.block, line)
    for name, merged in meeting.variables.items():
        feed(builder, meeting.block, merged, path.variables.get(name))
    feed(builder, meeting.block, meeting.value, path.value)
    builder.jump(meeting.block)


def join(function: ir.Function, paths: Sequence[Path], line: ir.SourceLine | None) -> Path:
    if len(paths) == 1:
        return paths[0]
    builder = ir.Builder(function.add_block("join"), line)
    variables = {}
    for name in sorted({name for path in paths for name in path.variables}):
        pattern = reduce(common, (path.variables.get(name, UNASSIGNED) for path in paths))
        variables[name] = with_phis(builder, pattern, name)
    value = with_phis(builder, reduce(common, (path.value for path in paths)), "")
    reached = reduce(lambda a, b: a | b, (path.reached for path in paths))
    meeting = Path(builder.block, variables, reached, value)
    for path in paths:
        arrive(path, meeting, line)
    return meeting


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
