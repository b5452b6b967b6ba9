"""A compiled kernel's call in a worker's body: its arguments and its symbols."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aieplug.arch.objects import ObjectFile
from aieplug.compiler import ir
from aieplug.compiler.building import runtime_object
from aieplug.design.body import Buffer, Call, Kernel, Pointer, Recorder, Scalar, walk
from aieplug.errors import DesignError
from aieplug.single_kernel.arguments import Bound, ScalarArgument


def stand_ins(
    notes: Recorder, parameters: Sequence[ir.Parameter], given: Sequence[Any]
) -> list[Any]:
    """What `run` would take: an array for each item or buffer, and 0 for each run-time value."""
    arrays: dict[object, Any] = {}

    def stand_in(parameter: ir.Parameter, argument: Any) -> Any:
        if parameter.role == "scalar":
            _check_number(parameter, argument)
            return parameter.dtype.type(0) if isinstance(argument, Scalar) else argument
        pointer = notes.argument(argument) if isinstance(argument, Buffer | Pointer) else None
        if not isinstance(pointer, Pointer):
            raise DesignError(
                f"in a worker's body, {parameter.name!r} takes an acquired item or a Buffer, "
                f"not a {type(argument).__name__}"
            )
        if pointer.offset.terms or pointer.offset.constant:
            raise DesignError(
                f"{parameter.name!r} takes a whole item or Buffer, whose shape is compiled in: "
                "pass the offset as a number, and add it to the index"
            )
        holder = pointer.holder
        return arrays.setdefault(
            (pointer.base, pointer.serial), np.empty(holder.shape, holder.dtype)
        )

    return [*map(stand_in, parameters, given), *given[len(parameters) :]]


def _check_number(parameter: ir.Parameter, argument: Any) -> None:
    name, wanted = repr(parameter.name), parameter.dtype
    if wanted.itemsize > 4:
        raise DesignError(f"a worker passes numbers of up to 32 bits, and {name} is {wanted}")
    if not isinstance(argument, Scalar) or argument.type == wanted.name:
        return
    if wanted.kind not in "iu" or wanted.itemsize < 4 or "float" in argument.type:
        raise DesignError(
            f"{name} is {wanted}, and {argument} is {argument.type}: give the kernel's parameter "
            "and the graph's one type"
        )


def note_call(
    notes: Recorder, name: str, code: ObjectFile, given: Sequence[Any], bound: Sequence[Bound]
) -> None:
    """`bound` has the stand-ins, with each constant in its parameter's type."""
    arguments = [
        typed.words()[0]
        if isinstance(typed, ScalarArgument) and not isinstance(argument, Scalar)
        else argument
        for argument, typed in zip(given, bound, strict=True)
    ]
    suffix = _free_suffix(notes, code)
    kernel = Kernel(name + suffix, _renamed(code, suffix), library=runtime_object, overhangs=True)
    kernel(*arguments)


def _free_suffix(notes: Recorder, code: ObjectFile) -> str:
    """A worker may call a kernel with several shapes, and each build has the same symbols."""
    calls = [step for step, _ in walk(notes.steps) if isinstance(step, Call)]
    known = {each for call in calls for each in call.kernel.objects(code.isa)}
    taken = {name for each in known for name in _own_names(each)}
    suffixes = ("", *(f".{number}" for number in range(2, len(known) + 2)))
    return next(
        suffix
        for suffix in suffixes
        if (renamed := _renamed(code, suffix)) in known or taken.isdisjoint(_own_names(renamed))
    )


def _own_names(code: ObjectFile) -> set[str]:
    return {each.name for each in code.symbols if each.binding == "global"}


def _renamed(code: ObjectFile, suffix: str) -> ObjectFile:
    new: dict[Any, Any] = {name: name + suffix for name in _own_names(code)}
    sections = (
        replace(
            section,
            relocations=tuple(
                each._replace(target=new.get(each.target, each.target))
                for each in section.relocations
            ),
        )
        for section in code.sections
    )
    symbols = (each._replace(name=new.get(each.name, each.name)) for each in code.symbols)
    return replace(code, sections=tuple(sections), symbols=tuple(symbols))
