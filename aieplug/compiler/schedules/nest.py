"""A kernel as loops and affine accesses."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from aieplug.compiler.ir import Parameter, ScalarKernel
from aieplug.compiler.schedules.affine import ALWAYS, Affine, Condition, all_of

COUNTER = "_at_"  # in a nest's code, this and a loop's name is its counter
ACCESS = "_access_"  # and this and a number is one of the accesses


class Domain(NamedTuple):
    """Where something happens: in these loops, outermost first, if the condition holds."""

    loops: tuple[str, ...] = ()
    condition: Condition = ALWAYS


@dataclass(frozen=True)
class Access:
    array: str
    index: tuple[Affine, ...]
    writes: bool
    domain: Domain
    text: str
    line: int
    # The two halves of an `a[...] += ...` whose order cannot change the answer share a number.
    reduction: int | None = None

    def __str__(self) -> str:
        return f"the {'write' if self.writes else 'read'} of {self.text} in line {self.line}"


class Operation(NamedTuple):
    name: str  # an operator, such as "*", or a function
    domain: Domain
    operands: str = ""  # of a multiply, as the roofline names them


@dataclass(frozen=True)
class Nest:
    """Every loop counts from 0. Those of the `band` are perfectly nested around the `body`."""

    name: str
    parameters: Mapping[str, Parameter]
    extents: Mapping[str, int]  # of every loop
    band: tuple[str, ...]
    accesses: tuple[Access, ...]  # in the order in which one turn makes them
    operations: tuple[Operation, ...]
    body: tuple[ast.stmt, ...]
    scope: Mapping[str, Any]  # what the body's other names mean
    python_scalars: frozenset[str]
    fast_math: bool
    fixed: frozenset[str]  # variables that hold only constants or sums of counters
    kernel: ScalarKernel  # the front end's IR, which no schedule changes

    def accesses_of(self, array: str) -> list[Access]:
        return [each for each in self.accesses if each.array == array]

    @property
    def arrays(self) -> list[str]:
        return [name for name in self.parameters if self.accesses_of(name)]

    @property
    def written(self) -> list[str]:
        return [name for name in self.arrays if any(x.writes for x in self.accesses_of(name))]

    def loops_indexing(self, array: str) -> set[str]:
        return {x for access in self.accesses_of(array) for at in access.index for x in at.names}

    def split(self, loop: str, factor: int, outer: str, inner: str) -> Nest:
        extent, place = self.extents[loop], self.band.index(loop)
        value = Affine.counter(outer) * factor + Affine.counter(inner)
        extents = {name: each for name, each in self.extents.items() if name != loop}
        extents |= {outer: -(-extent // factor), inner: factor}
        body, inside = self.body, ALWAYS
        if extent % factor:
            body = (ast.If(expression(f"{COUNTER}{loop} < {extent}"), list(body), []),)
            inside = ((extent - 1 - value,),)
        body = (*ast.parse(f"{COUNTER}{loop} = {value.text(COUNTER)}").body, *body)
        band = (*self.band[:place], outer, inner, *self.band[place + 1 :])
        return replace(self._with_band(band, {loop: value}, inside), extents=extents, body=body)

    def deepened(self) -> Nest | None:
        """With the body's last loop in the band, and the stores before it in its first turn."""
        *before, last = self.body
        if not isinstance(last, ast.For):
            return None
        loop, body = ast.unparse(last.target).removeprefix(COUNTER), list[ast.stmt]()
        for each in before:
            targets = [x for target in getattr(each, "targets", [each]) for x in ast.walk(target)]
            names = {x.id for x in targets if isinstance(x, ast.Name)}
            is_fixed, is_store = names <= self.fixed, all(x.startswith(ACCESS) for x in names)
            if not isinstance(each, ast.Assign) or not (is_fixed or is_store):
                return None
            body.append(
                each if is_fixed else ast.If(expression(f"{COUNTER}{loop} == 0"), [each], [])
            )
        band = (*self.band, loop)

        def moved(domain: Domain) -> Domain:
            at_first = all_of(domain.condition, ((-Affine.counter(loop),),))
            return domain if loop in domain.loops else Domain(band, at_first)

        return replace(self._moved(band, moved, {}), body=(*body, *last.body))

    def reordered(self, band: Sequence[str]) -> Nest:
        return self._with_band(tuple(band), {}, ALWAYS)

    def _with_band(
        self, band: tuple[str, ...], values: Mapping[str, Affine], inside: Condition
    ) -> Nest:
        def moved(domain: Domain) -> Domain:
            condition = tuple(_substituted(clause, values) for clause in domain.condition)
            return Domain(band + domain.loops[len(self.band) :], all_of(condition, inside))

        return self._moved(band, moved, values)

    def _moved(
        self, band: tuple[str, ...], moved: Callable[[Domain], Domain], values: Mapping[str, Affine]
    ) -> Nest:
        accesses = (
            replace(each, index=_substituted(each.index, values), domain=moved(each.domain))
            for each in self.accesses
        )
        operations = (each._replace(domain=moved(each.domain)) for each in self.operations)
        return replace(self, band=band, accesses=tuple(accesses), operations=tuple(operations))


def _substituted(sums: Sequence[Affine], values: Mapping[str, Affine]) -> tuple[Affine, ...]:
    return tuple(each.substituted(values) for each in sums)


def counted_loop(name: str, turns: int, body: list[ast.stmt]) -> ast.stmt:
    return ast.For(expression(COUNTER + name), expression(f"_range({turns})"), body, [], lineno=0)


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
