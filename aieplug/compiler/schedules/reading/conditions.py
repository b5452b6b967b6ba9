"""A Python test, as a condition on loop counters."""

import ast
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from aieplug.compiler.schedules.affine import ALWAYS, Affine, Condition, all_of

MOST_CLAUSES = 256


def where(node: ast.expr, holds: bool, value: Callable[[ast.expr], Any]) -> Condition | None:
    """Where a test holds, or where it fails. None if that depends on more than counters."""
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return where(operand, not holds, value)
        case ast.BoolOp(op, values):
            parts = [where(each, holds, value) for each in values]
            return _joined(parts, isinstance(op, ast.And) == holds)
        case ast.Compare(left, ops, others):
            pairs = zip(ops, pairwise(map(value, [left, *others])), strict=True)
            return _joined([_compared(op, a, b, holds) for op, (a, b) in pairs], holds)
    return _compared(ast.NotEq(), value(node), 0, holds)


def _joined(parts: Sequence[Condition | None], needs_all: bool) -> Condition | None:
    found = ALWAYS if needs_all else ()
    for each in parts:
        if each is None or len(found) * len(each) > MOST_CLAUSES:
            return None
        found = all_of(found, each) if needs_all else found + each
    return found


def _compared(op: ast.cmpop, left: Any, right: Any, holds: bool) -> Condition | None:
    try:
        gap = Affine.of(left) - right
    except TypeError:
        return None
    less, more = ((-gap - 1,),), ((gap - 1,),)
    opposites: list[tuple[type, type, Condition, Condition]] = [
        (ast.Lt, ast.GtE, less, ((gap,),)),
        (ast.Gt, ast.LtE, more, ((-gap,),)),
        (ast.NotEq, ast.Eq, less + more, ((gap, -gap),)),
    ]
    for one, other, if_one, if_other in opposites:
        if isinstance(op, (one, other)):
            return if_one if isinstance(op, one) == holds else if_other
    return None
