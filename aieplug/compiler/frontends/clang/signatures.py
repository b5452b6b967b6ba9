"""A C function's parameters, from the debugging metadata: the IR alone has no signs or `const`."""

import re
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.ir.text.metadata import Metadata
from aieplug.errors import CompileError

ANY = np.dtype("V0")  # what a pointer to void or to a struct takes
_ALIASES = {"typedef", "const_type", "volatile_type", "restrict_type", "enumeration_type"}
_POINTERS = {"pointer_type", "reference_type", "rvalue_reference_type"}
_KINDS = {"signed": "i", "unsigned": "u", "float": "f", "boolean": "b", "UTF": "u"}


def bfloat16() -> np.dtype[Any]:
    import ml_dtypes  # which is slow to import

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def parameters_of(
    function: ir.Function, program: str, metadata: Metadata
) -> tuple[ir.Parameter, ...]:
    types = metadata.field(metadata.field(program, "type"), "types")
    _, *nodes = re.findall(r"null|!\d+", metadata.nodes[types])
    try:
        if function.returns != ir.VOID or len(nodes) != len(function.arguments):
            raise CompileError(
                f"{metadata.text(program, 'name')} must return void and take only pointers and "
                "numbers: give results through a pointer"
            )
        pairs = zip(function.arguments, nodes, strict=True)
        return tuple(_parameter(argument.name, node, metadata) for argument, node in pairs)
    except CompileError as error:
        raise ir.Unsupported(str(error), metadata.source_line(program)) from None


def _parameter(name: str, node: str, metadata: Metadata) -> ir.Parameter:
    node, _ = _without(_ALIASES, node, metadata)
    if _tag(node, metadata) not in _POINTERS:
        if _dtype(node, metadata) == ANY:
            raise CompileError(f"the parameter {name} must be a pointer or a number")
        return ir.Parameter(name, _dtype(node, metadata), "scalar")
    node, tags = _without(_ALIASES | {"array_type"}, metadata.field(node, "baseType"), metadata)
    if _tag(node, metadata) in _POINTERS:
        raise CompileError(f"{name} points to pointers: pass one flat array, and work out indices")
    return ir.Parameter(name, _dtype(node, metadata), "in" if "const_type" in tags else "inout")


def _tag(node: str, metadata: Metadata) -> str:
    return metadata.field(node, "tag").removeprefix("DW_TAG_")


def _without(wrappers: set[str], node: str, metadata: Metadata) -> tuple[str, list[str]]:
    tags = []
    while (tag := _tag(node, metadata)) in wrappers:
        tags.append(tag)
        node = metadata.field(node, "baseType")
    return node, tags


def _dtype(node: str, metadata: Metadata) -> np.dtype[Any]:
    kind = _KINDS.get(metadata.field(node, "encoding").removeprefix("DW_ATE_").split("_")[0])
    if not kind:
        return ANY
    if metadata.text(node, "name") == "__bf16":
        return bfloat16()
    size = int(metadata.field(node, "size")) // 8
    if size not in ((4, 8) if kind == "f" else (1, 2, 4, 8)):
        raise CompileError(f"a tile has no type {metadata.text(node, 'name')}")
    return np.dtype(f"{kind}{size}")
