"""Reads a Python kernel's loop nest from its syntax tree, or says which line is not affine."""

import ast
import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

from aieplug.compiler.frontends import language
from aieplug.compiler.frontends.arguments import checked_size, integers_in, shaped
from aieplug.compiler.frontends.python import PythonFrontEnd
from aieplug.compiler.frontends.python.source import Refusal, assigned_names, captured
from aieplug.compiler.schedules.affine import Affine, Condition, all_of
from aieplug.compiler.schedules.conditions import where
from aieplug.compiler.schedules.nest import (
    ACCESS,
    COUNTER,
    Access,
    Domain,
    Nest,
    Operation,
    counted_loop,
    expression,
)
from aieplug.errors import CompileError, UsageError

_MOST_UNROLLED = 1024
_UNKNOWN = object()
_UNCHANGING = (Affine, int, float, tuple, np.generic)  # unlike a local array
_COMMUTING = (ast.Add, ast.Sub, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor)
_OF_THE_TILE = (language.printf, language.event, language.cycles)
_AFFINE = "a constant plus loop counters times constants"


def read_nest(
    front_end: PythonFrontEnd, arguments: Sequence[Any], size: Any, fast_math: bool
) -> Nest:
    parameters = shaped(front_end.parameters, arguments)
    size = checked_size(size)
    if 0 in size or any(0 in each.shape for each in parameters):
        raise UsageError("there is nothing to schedule where an array or the size is empty")
    # The front end has the last word on what is a kernel, and checks its indices.
    kernel = front_end.translate(parameters, size, integers_in(arguments))
    has_floats = any(each.type.is_float for each in kernel.function.instructions())
    reader = _Reader(front_end, arguments, kernel.size, fast_math or not has_floats)
    body = reader.block(copy.deepcopy(reader.definition).body, in_band=True)
    return Nest(
        kernel.name,
        {each.name: each for each in parameters},
        reader.extents,
        tuple(reader.band),
        tuple(reader.accesses),
        tuple(reader.operations),
        tuple(body),
        reader.scope,
        frozenset(front_end.python_scalars),
        fast_math,
        frozenset(reader.fixed),
        kernel,
    )


class _Reader(ast.NodeTransformer):
    """Notes accesses and operations, and leaves code in which each access is a numbered name."""

    def __init__(
        self, front_end: PythonFrontEnd, arguments: Sequence[Any], size: Sequence[int], exact: bool
    ) -> None:
        assert isinstance(front_end.source.definition, ast.FunctionDef)
        self.source, self.definition = front_end.source, front_end.source.definition
        self.size, self.sums_commute = size, exact
        given = {p.name: each for p, each in zip(front_end.parameters, arguments, strict=True)}
        self.arrays = {p.name: given[p.name] for p in front_end.parameters if p.role != "scalar"}
        self.types = {each.name: each.dtype for each in front_end.parameters}
        nodes = [node for each in self.definition.body for node in ast.walk(each)]
        targets = [x.target for x in nodes if isinstance(x, ast.For | ast.comprehension)]
        stores = Counter([*given, *_stored(self.definition)])
        assigned = stores - Counter(name for each in targets for name in _stored(each))
        self.varying = {name for name, count in assigned.items() if stores[name] > 1}
        self.scope: dict[str, Any] = {}
        for name in {node.id for node in nodes if isinstance(node, ast.Name)} - set(stores):
            with suppress(Refusal):  # in a branch that is never taken
                self.scope[name] = captured(front_end.function, name)
        # Names whose values are constants or affine.
        self.known: dict[str, Any] = {
            name: int(each)
            for name, each in given.items()
            if isinstance(each, int | np.integer) and name not in self.varying
        }
        self.fixed: set[str] = set()
        self.aliases: dict[str, str] = {}
        self.extents: dict[str, int] = {}
        self.accesses: list[Access] = []
        self.operations: list[Operation] = []
        names = self._id_names(nodes)
        self.ids = [self._new_loop(names.get(d, f"id{d}"), n) for d, n in enumerate(size)]
        self.band, self.domain = list(self.ids), Domain(tuple(self.ids))

    def _id_names(self, nodes: Sequence[ast.AST]) -> dict[int, str]:
        names = {}
        for node in (each for each in nodes if isinstance(each, ast.Assign)):
            sides = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
            for target, value in zip(*sides, strict=False):
                is_call = isinstance(value, ast.Call) and isinstance(target, ast.Name)
                if is_call and self.value(value.func) is language.global_id:
                    names[self._dimension(value)] = target.id
        return names

    def _dimension(self, call: ast.Call) -> int:
        given = [*call.args, *(each.value for each in call.keywords)]
        return int(self.value(given[0])) if given else 0

    def _new_loop(self, name: str, extent: int) -> str:
        while name in self.extents:
            name += "_"
        self.extents[name] = extent
        return name

    def _constant(self, value: Any) -> ast.expr:
        name = f"_constant_{len(self.scope)}"
        self.scope[name] = value
        return expression(name)

    def refusal(self, node: ast.expr | ast.stmt, why: str) -> CompileError:
        return self.source.error(node, f"this kernel is not affine: {why}")

    @contextmanager
    def within(self, condition: Condition | None, *loops: str) -> Iterator[None]:
        before = self.domain
        both = before.condition if condition is None else all_of(before.condition, condition)
        self.domain = Domain(before.loops + loops, both)
        yield
        self.domain = before

    def value(self, node: ast.expr) -> Any:
        """What Python makes of an expression, with counters as `Affine`s, or else `_UNKNOWN`."""
        counters = {COUNTER + name: Affine.counter(name) for name in self.extents}
        names = {"__builtins__": {}, **self.scope, **counters, **self.known}
        # `==` on a counter, here or in a helper, would give one answer for all its turns.
        tests = [each for each in ast.walk(node) if isinstance(each, ast.Compare | ast.Call)]
        read = [x.id for test in tests for x in ast.walk(test) if isinstance(x, ast.Name)]
        if _has_counters(tuple(map(names.get, read))):
            return _UNKNOWN
        try:
            return eval(ast.unparse(node), names)
        except Exception:  # whatever the kernel's own helpers raise
            return _UNKNOWN

    def affine(self, node: ast.expr, what: str) -> Affine:
        try:
            return Affine.of(self.value(self.visit(copy.deepcopy(node))))
        except TypeError:
            raise self.refusal(node, f"{what} must be {_AFFINE}") from None

    def bind(self, target: ast.expr, value: Any, kinds: Any = _UNCHANGING) -> bool:
        """Returns whether every name in the target now has a value that never changes."""
        if isinstance(target, ast.Tuple | ast.List):
            is_known = isinstance(value, tuple | list | np.ndarray)
            values = value if is_known else [_UNKNOWN] * len(target.elts)
            bound = [self.bind(*pair, kinds) for pair in zip(target.elts, values, strict=False)]
            return all(bound)
        if not isinstance(target, ast.Name) or target.id.startswith(ACCESS):
            return False
        self.known.pop(target.id, None)
        if isinstance(value, kinds):
            self.known |= {} if target.id in self.varying else {target.id: value}
        self.fixed |= {target.id} & self.known.keys()
        return target.id in self.known

    def block(self, statements: Sequence[ast.stmt], in_band: bool = False) -> list[ast.stmt]:
        code: list[ast.stmt] = []
        for node in statements:
            match node:
                case ast.Pass() | ast.Expr(ast.Constant()):
                    continue
                case ast.For(orelse=[]):
                    code += self.loop(node, in_band and node is statements[-1])
                case ast.If():
                    code.append(self.branch(node))
                case ast.Assign(targets, value):
                    if self.assign(node, targets, value, code):
                        continue  # it can move inside the loops that follow
                case ast.AnnAssign(target, _, ast.expr() as value):
                    if self.assign(node, [target], value, code):
                        continue
                case ast.AugAssign():
                    code.append(self.update(node))
                case ast.Expr():
                    code.append(self.visit(node))
                case _:
                    raise self.refusal(node, "it may have only `for`, `if` and assignments")
            in_band = False
        return code or [ast.Pass()]

    def assign(
        self, node: ast.stmt, targets: Sequence[ast.expr], value: ast.expr, code: list[ast.stmt]
    ) -> bool:
        value = self.visit(value)
        known, targets = self.value(value), [self.visit(each) for each in targets]
        code.append(ast.Assign(targets, value, lineno=node.lineno))
        bound = [self.bind(target, known) for target in targets]
        return all(bound)

    def update(self, node: ast.AugAssign) -> ast.stmt:
        node.value = self.visit(node.value)
        if read := self.access(node.target):
            commutes = self.sums_commute and isinstance(node.op, _COMMUTING)
            read = replace(read, writes=False, reduction=len(self.accesses) if commutes else None)
            self.note(read)
            target: Any = self.note(replace(read, writes=True))
        else:
            target = self.visit(node.target)
        self.count(node.op, target, node.value)
        return ast.AugAssign(target, node.op, node.value)

    def branch(self, node: ast.If) -> ast.stmt:
        test, first, sides = self.visit(node.test), len(self.accesses), []
        for holds, statements in ((True, node.body), (False, node.orelse)):
            with self.within(condition := where(test, holds, self.value)):
                sides.append(self.block(statements))
            if condition is None and any(each.writes for each in self.accesses[first:]):
                raise self.refusal(
                    node.test,
                    "this test decides what is written, so it may only compare sums of loop "
                    "counters. Write `a[i] = x if test else a[i]`",
                )
        return ast.If(test, *sides)

    def loop(self, node: ast.For, in_band: bool) -> list[ast.stmt]:
        match node.target, node.iter:
            case ast.Name(name), ast.Call(func, given) if self.value(func) is range:
                bounds = [self.affine(each, "a loop's bound") for each in given]
            case _:
                return self.unrolled(node)
        bounds = [Affine(), *bounds] if len(bounds) == 1 else bounds
        start, stop, step = [*bounds, Affine.of(1)][:3]
        if step.terms or name in self.varying:
            raise self.refusal(node.iter, f"{name} must advance by a constant, and only here")
        sign = 1 if step.constant > 0 else -1
        first = start
        if (stop - start).terms and abs(step.constant) == 1:  # a triangle is part of a box
            first = Affine.of((start * sign).bounds(self.extents)[0] * sign)
        extent = -(-((stop - first) * sign).bounds(self.extents)[1] // abs(step.constant))
        loop = self._new_loop(name, max(extent, 1))
        self.band += [loop] * in_band
        self.known[name] = value = first + Affine.counter(loop) * step.constant
        self.fixed.add(name)
        margins = ((value - start) * sign, (stop - value) * sign - 1)
        rooms = tuple(each for each in margins if each.bounds(self.extents)[0] < 0)
        with self.within((rooms,), loop):
            body = self.block(node.body, in_band)
        for each in assigned_names(node):
            self.known.pop(each, None)
        body = [*ast.parse(f"{name} = {value.text(COUNTER)}").body, *body]
        for room in rooms:
            body = [ast.If(expression(f"{room.text(COUNTER)} >= 0"), body, [])]
        return body if in_band else [counted_loop(loop, self.extents[loop], body)]

    def items(self, node: ast.expr) -> list[Any]:
        try:
            items = list(islice(self.value(self.visit(copy.deepcopy(node))), _MOST_UNROLLED + 1))
        except TypeError:
            raise self.refusal(node, "a loop must be over a range, or over constants") from None
        if len(items) > _MOST_UNROLLED or _has_counters(tuple(items)):
            raise self.refusal(node, "write this loop as `for ... in range(...)`")
        return items

    def unrolled(self, node: ast.For) -> list[ast.stmt]:
        code: list[ast.stmt] = []
        for item in self.items(node.iter):
            self.bind(node.target, item, object)
            code.append(ast.Assign([node.target], self._constant(item), lineno=node.lineno))
            code += self.block(copy.deepcopy(node.body))
        return code

    def generated(self, element: ast.expr, loops: Sequence[ast.comprehension]) -> list[ast.expr]:
        if not loops:
            return [self.visit(copy.deepcopy(element))]
        found, before, first = [], self.aliases, loops[0]
        for item in self.items(first.iter):
            values = {"_item": item}
            exec(f"{ast.unparse(first.target)} = _item", {}, values)
            names = {x: ast.unparse(self._constant(values[x])) for x in _stored(first.target)}
            self.aliases = before | names
            tests = [self.value(self.visit(copy.deepcopy(each))) for each in first.ifs]
            if any(each is _UNKNOWN or isinstance(each, Affine) for each in tests):
                raise self.refusal(first.ifs[0], "a generator's test must be constant")
            found += self.generated(element, loops[1:]) if all(tests) else []
        self.aliases = before
        return found

    def access(self, node: ast.expr) -> Access | None:
        base, indices = node, list[ast.expr]()
        while isinstance(base, ast.Subscript):
            indices[:0] = getattr(base.slice, "elts", [base.slice])
            base = base.value
        if not (isinstance(base, ast.Name) and base.id in self.arrays):
            return None
        shape = self.arrays[base.id].shape
        if len(indices) != len(shape):
            raise self.refusal(node, f"{base.id} must be given all its indices where it is used")
        index = [self.affine(each, "an index") for each in indices]
        index = [
            at + length * (at.bounds(self.extents)[1] < 0)
            for at, length in zip(index, shape, strict=True)
        ]
        writes = isinstance(getattr(node, "ctx", None), ast.Store)
        return Access(base.id, tuple(index), writes, self.domain, ast.unparse(node), node.lineno)

    def note(self, access: Access) -> ast.expr:
        self.accesses.append(access)
        return expression(f"{ACCESS}{len(self.accesses) - 1}")

    def count(self, op: ast.operator, *sides: ast.expr) -> None:
        """Arithmetic on counters and constants alone is not work."""
        if all(self.value(each) is not _UNKNOWN for each in sides):
            return
        symbol = ast.unparse(ast.BinOp(expression("a"), op, expression("a"))).strip("a ")
        kinds = [kind for each in sides if (kind := self._widest_read(each))]
        kinds = kinds or [max((x.dtype for x in self.arrays.values()), key=_size)]
        operands = "x".join(dict.fromkeys(x.name for x in sorted(kinds, key=_size, reverse=True)))
        self.operations.append(Operation(symbol, self.domain, operands * (symbol == "*")))

    def _widest_read(self, node: ast.expr) -> np.dtype[Any] | None:
        names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
        read = [self.accesses[int(x[len(ACCESS) :])].array for x in names if x.startswith(ACCESS)]
        return max((self.types[each] for each in read), key=_size, default=None)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.aliases:
            return expression(self.aliases[node.id])
        self.access(node)  # refuses an array with no indices
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self.note(found) if (found := self.access(node)) else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id in self.arrays:
            return self._constant(getattr(self.arrays[node.value.id], node.attr))
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        self.count(node.op, node.left, node.right)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        test, sides = self.visit(node.test), []
        for holds, side in ((True, node.body), (False, node.orelse)):
            with self.within(where(test, holds, self.value)):
                sides.append(self.visit(side))
        return ast.IfExp(test, *sides)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        first, *others = node.values
        first = self.visit(first)
        with self.within(where(first, isinstance(node.op, ast.And), self.value)):
            rest = self.visit(ast.BoolOp(node.op, others) if others[1:] else others[0])
        return ast.BoolOp(node.op, [first, rest])

    def visit_GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> ast.AST:
        return ast.Tuple(self.generated(node.elt, node.generators), ast.Load())

    visit_ListComp = visit_GeneratorExp

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = self.value(node.func)
        if function is language.global_id:
            return expression(COUNTER + self.ids[self._dimension(node)])
        if function is language.global_size:
            return self._constant(self.size[self._dimension(node)])
        if function is len and (name := ast.unparse(node.args[0])) in self.arrays:
            return self._constant(len(self.arrays[name]))
        if any(function is each for each in _OF_THE_TILE):
            raise self.source.error(node, "a schedule would change what this call shows")
        self.generic_visit(node)
        if function is sum and isinstance(terms := node.args[0], ast.Tuple):
            for pair in pairwise([*node.args[1:], *terms.elts]):
                self.count(ast.Add(), *pair)
        elif not isinstance(function, type) and self.value(node) is _UNKNOWN:
            self.operations.append(Operation(getattr(function, "__name__", "call"), self.domain))
        return node


def _has_counters(value: object) -> bool:
    return any(map(_has_counters, value)) if isinstance(value, tuple) else isinstance(value, Affine)


def _size(dtype: np.dtype[Any]) -> int:
    return dtype.itemsize


def _stored(node: ast.AST) -> list[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return [each.id for each in names if isinstance(each.ctx, ast.Store)]
