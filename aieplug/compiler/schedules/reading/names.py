"""What a kernel's names mean, as far as they are constants or sums of loop counters."""

import ast
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from aieplug.compiler.frontends import language
from aieplug.compiler.frontends.python import PythonFrontEnd
from aieplug.compiler.frontends.python.source import Refusal, captured
from aieplug.compiler.schedules.affine import Affine
from aieplug.compiler.schedules.nest import (
    ACCESS,
    COUNTER,
    expression,
)
from aieplug.errors import CompileError

UNKNOWN = object()
_UNCHANGING = (Affine, int, float, tuple, np.generic)  # unlike a local array


class Names:
    def __init__(
        self, front_end: PythonFrontEnd, arguments: Sequence[Any], size: Sequence[int]
    ) -> None:
        assert isinstance(front_end.source.definition, ast.FunctionDef)
        self.source, self.definition = front_end.source, front_end.source.definition
        self.size = size
        given = {p.name: each for p, each in zip(front_end.parameters, arguments, strict=True)}
        self.arrays = {p.name: given[p.name] for p in front_end.parameters if p.role != "scalar"}
        self.types = {each.name: each.dtype for each in front_end.parameters}
        nodes = [node for each in self.definition.body for node in ast.walk(each)]
        targets = [x.target for x in nodes if isinstance(x, ast.For | ast.comprehension)]
        stores = Counter([*given, *stored(self.definition)])
        assigned = stores - Counter(name for each in targets for name in stored(each))
        # Names that are assigned more than once, other than as a loop's variable.
        self.varying = {name for name, count in assigned.items() if stores[name] > 1}
        self.scope: dict[str, Any] = {}  # what the kernel captures, and the constants made here
        for name in {node.id for node in nodes if isinstance(node, ast.Name)} - set(stores):
            with suppress(Refusal):  # in a branch that is never taken
                self.scope[name] = captured(front_end.function, name)
        # Names whose values are constants or affine.
        self.known: dict[str, Any] = {
            name: int(each)
            for name, each in given.items()
            if isinstance(each, int | np.integer) and name not in self.varying
        }
        self.fixed: set[str] = set()  # all that have been known
        self.aliases: dict[str, str] = {}  # for a generator's variables, their constants
        self.extents: dict[str, int] = {}  # of the loops so far
        names = self._id_names(nodes)
        self.ids = [self.new_loop(names.get(d, f"id{d}"), n) for d, n in enumerate(size)]

    def _id_names(self, nodes: Sequence[ast.AST]) -> dict[int, str]:
        names = {}
        for node in (each for each in nodes if isinstance(each, ast.Assign)):
            sides = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
            for target, value in zip(*sides, strict=False):
                is_call = isinstance(value, ast.Call) and isinstance(target, ast.Name)
                if is_call and self.value(value.func) is language.global_id:
                    names[self.dimension(value)] = target.id
        return names

    def dimension(self, call: ast.Call) -> int:
        given = [*call.args, *(each.value for each in call.keywords)]
        return int(self.value(given[0])) if given else 0

    def new_loop(self, name: str, extent: int) -> str:
        while name in self.extents:
            name += "_"
        self.extents[name] = extent
        return name

    def constant(self, value: Any) -> ast.expr:
        name = f"_constant_{len(self.scope)}"
        self.scope[name] = value
        return expression(name)

    def refusal(self, node: ast.expr | ast.stmt, why: str) -> CompileError:
        return self.source.error(node, f"this kernel is not affine: {why}")

    def value(self, node: ast.expr) -> Any:
        """What Python makes of an expression, with counters as `Affine`s, or else `UNKNOWN`."""
        counters = {COUNTER + name: Affine.counter(name) for name in self.extents}
        names = {"__builtins__": {}, **self.scope, **counters, **self.known}
        # `==` on a counter, here or in a helper, would give one answer for all its turns.
        tests = [each for each in ast.walk(node) if isinstance(each, ast.Compare | ast.Call)]
        read = [x.id for test in tests for x in ast.walk(test) if isinstance(x, ast.Name)]
        if has_counters(tuple(map(names.get, read))):
            return UNKNOWN
        try:
            return eval(ast.unparse(node), names)
        except Exception:  # whatever the kernel's own helpers raise
            return UNKNOWN

    def bind(self, target: ast.expr, value: Any, kinds: Any = _UNCHANGING) -> bool:
        """Returns whether every name in the target now has a value that never changes."""
        if isinstance(target, ast.Tuple | ast.List):
            is_known = isinstance(value, tuple | list | np.ndarray)
            values = value if is_known else [UNKNOWN] * len(target.elts)
            bound = [self.bind(*pair, kinds) for pair in zip(target.elts, values, strict=False)]
            return all(bound)
        if not isinstance(target, ast.Name) or target.id.startswith(ACCESS):
            return False
        self.known.pop(target.id, None)
        if isinstance(value, kinds):
            self.known |= {} if target.id in self.varying else {target.id: value}
        self.fixed |= {target.id} & self.known.keys()
        return target.id in self.known


def has_counters(value: object) -> bool:
    return any(map(has_counters, value)) if isinstance(value, tuple) else isinstance(value, Affine)


def stored(node: ast.AST) -> list[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return [each.id for each in names if isinstance(each.ctx, ast.Store)]
