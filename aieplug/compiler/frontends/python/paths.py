"""Control flow in SSA form: where a path stands, and how paths and their values meet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import mixing, numbers
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.bounds import union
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
    reached: Any  # whether each sample gets here; see `Number.truths`
    value: Any = None  # of the expression or the `return` that ends here


def common(a: Any, b: Any) -> Any:
    """A pattern that covers both: `a` itself if they agree, else one whose IR values are blank."""
    if a is b or (type(a) is type(b) and isinstance(a, int | str) and a == b):
        return a
    if isinstance(a, Unusable) or isinstance(b, Unusable):
        return a if isinstance(a, Unusable) else b
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(map(common, a, b))
    if isinstance(a, Array) and isinstance(b, Array) and a.form == b.form:
        why = a.why_read_only or b.why_read_only
        return replace(a, pointer=ir.Undefined(ir.PTR), why_read_only=why, offsets=None)
    if not (numbers.is_number(a) and numbers.is_number(b)):
        return MIXED
    a, b = numbers.number(a), numbers.number(b)
    try:
        pattern = mixing.either(a, b)
    except mixing.NoCommonType as refusal:
        return Unusable(str(refusal))
    is_made = isinstance(a.value, ir.Instruction | ir.Argument)
    if is_made and a.identity == b.identity and a.samples is b.samples and a.cases is b.cases:
        return replace(a, bounds=pattern.bounds, drifts=pattern.drifts)  # a test had narrowed it
    return pattern


def with_phis(builder: ir.Builder, pattern: Any, name: str) -> Any:
    """Fill a pattern's blanks with new phis, which have no operands yet."""
    if type(pattern) is tuple:
        return tuple(with_phis(builder, each, name) for each in pattern)
    field = _IR_FIELDS.get(type(pattern))
    if not field or not isinstance(getattr(pattern, field), ir.Undefined):
        return pattern
    phi = builder.phi(getattr(pattern, field).type)
    phi.name = name
    if isinstance(pattern, Number):
        cases = tuple(case._replace(flag=builder.phi(ir.I1)) for case in pattern.cases)
        return replace(pattern, value=phi, cases=cases)
    return replace(pattern, pointer=phi)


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
            x = numbers.number(value)
            phi.add_incoming(numbers.convert(builder, x, merged.dtype), builder.block)
            for case, flag in zip(merged.cases, mixing.flags(builder, x, merged), strict=True):
                assert isinstance(case.flag, ir.Instruction)
                case.flag.add_incoming(flag, builder.block)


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
    reached = reduce(np.maximum, (path.reached for path in paths))
    meeting = Path(builder.block, variables, reached, value)
    for path in paths:
        arrive(path, meeting, line)
    return replace(meeting, variables=first | variables)


def blank(value: Any) -> Any:
    """The pattern of a variable that a loop will change."""
    if type(value) is tuple:
        return tuple(map(blank, value))
    return mixing.either(numbers.number(value)) if numbers.is_number(value) else value


def kind(value: Any) -> Any:
    """What must not change from one turn of a loop to the next."""
    if isinstance(value, tuple):
        return tuple(map(kind, value))
    if isinstance(value, Number):
        types = {(mixing.identity(each), each.bounds is None) for each in mixing.kinds(value)}
        return types, value.bounds is None
    if isinstance(value, Array):
        return value.why_read_only, isinstance(value.pointer, ir.Undefined)
    return type(value)


def with_room(pattern: Any) -> Any:
    """A pattern whose type holds its cases again, after their bounds have changed."""
    if type(pattern) is tuple:
        return tuple(map(with_room, pattern))
    if not isinstance(pattern, Number) or not pattern.cases:
        return pattern
    roomy = common(pattern, replace(pattern))
    if not isinstance(roomy, Number) or not roomy.bounds:
        return roomy
    if pattern.bounds and pattern.dtype == roomy.dtype == numbers.INT64:
        return pattern
    return replace(roomy, bounds=union(*(kind.span for kind in mixing.kinds(roomy))), drifts={})
