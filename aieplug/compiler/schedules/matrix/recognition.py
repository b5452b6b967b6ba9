"""Finds the matrix product in a nest, if its types let a wide accumulator give the same answer."""

import ast
import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from aieplug.compiler.schedules.affine import ALWAYS, Affine
from aieplug.compiler.schedules.matrix.product import COLUMNS, ROWS, SUM, Extents, Matrix, Product
from aieplug.compiler.schedules.nest import ACCESS, COUNTER, Access, Nest

_RESULT = "_result_"  # stands for every access to the element that is written
Type = np.dtype[Any] | None  # None is a Python number, which takes the other operand's type


class _Different(Exception):
    """The nest is something else."""


def _require(holds: object) -> None:
    if not holds:
        raise _Different


def recognise(nest: Nest) -> Product | None:
    try:
        _require(len(nest.extents) == 3 and len(nest.written) == 1)
        _require(all(each.domain.condition == ALWAYS for each in nest.accesses))
        return _Recogniser(nest).product()
    except _Different:
        return None


class _Values(ast.NodeTransformer):
    """What straight-line code leaves in each variable, in terms of what they held before."""

    def __init__(self, statements: Iterable[ast.stmt], results: set[str]) -> None:
        self.values: dict[str, ast.expr] = {}
        self._results = results
        for statement in copy.deepcopy(list(statements)):
            match statement:
                case ast.Assign([ast.Name() as target], value):
                    self.values[self._name(target)] = self.visit(value)
                case ast.AugAssign(ast.Name() as target, op, value):
                    self.values[self._name(target)] = self.visit(ast.BinOp(target, op, value))
                case ast.Assign([ast.Tuple(targets)]) if all(
                    isinstance(x, ast.Name) for x in targets
                ):  # such as ids, or a shape
                    names = (self._name(x) for x in targets if isinstance(x, ast.Name))
                    self.values |= dict.fromkeys(names, ast.Constant(None))
                case _:
                    raise _Different

    def _name(self, node: ast.Name) -> str:
        return _RESULT if node.id in self._results else node.id

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self[self._name(node)]

    def __getitem__(self, name: str) -> ast.expr:
        return self.values.get(name, ast.Name(name, ast.Load()))


class _Recogniser:
    def __init__(self, nest: Nest) -> None:
        self._nest, self._accesses = nest, {f"{ACCESS}{n}": x for n, x in enumerate(nest.accesses)}
        self._result, *others = nest.accesses_of(nest.written[0])
        _require(all(each.index == self._result.index for each in others))
        _require(len(nest.accesses) == len(others) + 3)
        self._dtype = nest.parameters[self._result.array].dtype

    def product(self) -> Product:
        nest, body = self._nest, list(self._nest.body)
        results = {name for name, x in self._accesses.items() if x.array == self._result.array}
        rows_and_columns = self._counters(self._result)
        [terms] = nest.extents.keys() - set(rows_and_columns)
        phases = [[], body, []]
        for place, each in enumerate(body):
            if isinstance(each, ast.For) and ast.unparse(each.target) == COUNTER + terms:
                phases = [body[:place], each.body, body[place + 1 :]]
        before, turn, after = (_Values(each, results) for each in phases)

        stored, types = self._uncast(after[_RESULT])
        added = _added_to(_RESULT, stored)
        total, more = self._uncast(added or stored)
        if not isinstance(total, ast.Name):
            raise _Different
        step, each_turn = self._uncast(turn[total.id])
        if not (term := _added_to(total.id, step)):
            raise _Different
        _require(not added or _RESULT not in before.values | turn.values)
        first, starting = self._uncast(before[total.id])
        from_zero = isinstance(first, ast.Constant) and first.value == 0
        _require(from_zero or (ast.unparse(first) == _RESULT and not added))
        factors, term_type = self._factors(term)
        if isinstance(first, ast.Constant) and isinstance(first.value, float):
            _require(self._dtype.kind == "f")
        start = self._dtype if total.id == _RESULT or not (from_zero or starting) else None
        sum_type = _common(starting[-1] if starting else start, term_type)
        with_result = _common(self._dtype, more[-1] if more else sum_type)
        types += [*starting, sum_type, *each_turn, *more, with_result]
        _require(all(map(self._is_enough, types)))

        axes = dict(zip((*rows_and_columns, terms), (ROWS, COLUMNS, SUM), strict=True))
        left, right, result = (
            Matrix(each.array, nest.parameters[each.array].dtype, (axes[y], axes[x]))
            for each in (*factors, self._result)
            for y, x in [self._counters(each)]
        )
        left, right = (left, right) if ROWS in left.axes else (right, left)
        _require({*left.axes} == {ROWS, SUM} and {*right.axes} == {SUM, COLUMNS})
        extents = Extents(*(nest.extents[name] for name in axes))
        return Product(left, right, result, extents, from_zero and not added)

    def _counters(self, access: Access) -> list[str]:
        names = [x for at in access.index for x in at.names if at == Affine.counter(x)]
        _require(len(access.index) == len(set(names)) == 2)
        return names

    def _factors(self, term: ast.expr) -> tuple[list[Access], Type]:
        """The two elements that are multiplied, and the term's type."""
        multiply, casts = self._uncast(term)
        if not (isinstance(multiply, ast.BinOp) and isinstance(multiply.op, ast.Mult)):
            raise _Different
        factors, own, widened = [], [], []
        for side in (multiply.left, multiply.right):
            element, types = self._uncast(side)
            _require(ast.unparse(element) in self._accesses)
            factors.append(self._accesses[ast.unparse(element)])
            own.append(self._nest.parameters[factors[-1].array].dtype)
            _require(all(np.can_cast(own[-1], _sized(each)) for each in types))
            widened.append(types[-1] if types else own[-1])
        types = [_common(*widened), *casts]
        _require(all(self._is_enough(each) or _holds_products(each, own) for each in types))
        return factors, types[-1]

    def _is_enough(self, type: Type) -> bool:
        """Whether a step in this type keeps all that the result does."""
        dtype = _sized(type)
        if self._dtype.kind in "iu":
            return dtype.kind in "iu" and dtype.itemsize >= self._dtype.itemsize
        return self._nest.fast_math and dtype == self._dtype

    def _uncast(self, node: ast.expr) -> tuple[ast.expr, list[Type]]:
        """What is converted, and the types that it passes through, in order."""
        match node:
            case ast.Call(ast.Attribute(value, "astype"), [name], []) | ast.Call(name, [value], []):
                pass
            case _:
                return node, []
        try:
            target = eval(ast.unparse(name), dict(self._nest.scope))
        except NameError:  # a local variable
            raise _Different from None
        is_scalar = isinstance(target, type) and issubclass(target, np.generic)
        is_weak = target is int and name is node.func
        _require(is_weak or is_scalar or isinstance(target, np.dtype))
        inner, types = self._uncast(value)
        return inner, [*types, None if is_weak else np.dtype(target)]


def _added_to(name: str, node: ast.expr) -> ast.expr | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        for one, other in ((node.left, node.right), (node.right, node.left)):
            if isinstance(one, ast.Name) and one.id == name:
                return other
    return None


def _sized(type: Type) -> np.dtype[Any]:
    """A Python int has at least these bits."""
    return np.dtype(np.int32) if type is None else type


def _common(first: Type, second: Type) -> Type:
    known = [each for each in (first, second) if each is not None]
    try:
        return np.result_type(*known) if known else None
    except TypeError:  # bfloat16 with an integer
        raise _Different from None


def _holds_products(type: Type, factors: list[np.dtype[Any]]) -> bool:
    if any(each.kind not in "iu" for each in (_sized(type), *factors)):
        return False
    room, a, b = (np.iinfo(each) for each in (_sized(type), *factors))
    return all(room.min <= x * y <= room.max for x in (a.min, a.max) for y in (b.min, b.max))
