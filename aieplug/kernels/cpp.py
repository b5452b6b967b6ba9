"""`aieplug.cpp_kernel`."""

import os
import re
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from aieplug import single_kernel
from aieplug.compiler import ir
from aieplug.compiler.building import Compilation
from aieplug.compiler.frontends import checked_text
from aieplug.compiler.frontends.clang import ClangFrontEnd, code_of
from aieplug.compiler.frontends.clang.signatures import bfloat16
from aieplug.errors import UsageError
from aieplug.formats.files.binary import reading
from aieplug.kernels.compiled import CompiledKernel
from aieplug.single_kernel.peano import compile_cpp

_AIE_API = re.compile(
    r'^[ \t]*#[ \t]*include\s*[<"](aie_api/|adf\.h|aie2p?intrin\.h)', re.MULTILINE
)
_FUNCTION = re.compile(r"^[ \t]*(?:extern\s+)?void\s+(\w+)\s*\(([^()]*)\)\s*\{", re.MULTILINE)
_NOT_INT = {"float": np.float32, "double": np.float64, "int64_t": np.int64, "uint64_t": np.uint64}


class ClangKernel(CompiledKernel):
    def __init__(
        self, text: str, file: str, name: str | None, flags: list[str], fast_math: bool
    ) -> None:
        self._front_end = ClangFrontEnd(text, file, name, flags)
        super().__init__(self._front_end.name, self._front_end.parameters, fast_math)
        self._sources, self._code = {file: text.split("\n")}, code_of(text)

    def translate(
        self,
        parameters: Sequence[ir.Parameter],
        size: tuple[int, ...],
        integers: Mapping[int, int] | None,
    ) -> ir.ScalarKernel:
        return self._front_end.translate(parameters, size)

    def _example_ranks(self) -> tuple[int, Mapping[str, int]]:
        dimensions = re.findall(r"global_id\s*\(\s*(\d?)", self._code)
        return max((int(each or 0) + 1 for each in dimensions), default=0), {}

    def _viewed(self, parameter: ir.Parameter, argument: Any) -> Any:
        """As in C, signs may differ."""
        if parameter.role == "scalar" or parameter.dtype.kind not in "iu":
            return argument
        is_alike = argument.dtype.kind in "iu" and argument.itemsize == parameter.dtype.itemsize
        return argument.view(parameter.dtype) if argument.dtype.isnative and is_alike else argument

    def _check_bounds(self, compilation: Compilation, integers: dict[int, int]) -> None:
        """The proof takes time, so it is tried only if some count exceeds some array's length."""
        kernel = compilation.kernel
        lengths = [prod(each.shape) for each in kernel.parameters if each.role != "scalar"]
        if max([prod(kernel.size), *integers.values()]) <= min(lengths, default=0):
            return
        if found := compilation.overrun(integers):
            array, byte = kernel.parameters[found[0]], found[1]
            raise UsageError(
                f"{self.name} would reach {array.name}[{byte // array.dtype.itemsize}], but that "
                f"array has {prod(array.shape):,} elements: pass a smaller length or size"
            )


def cpp_kernel(
    source: str | os.PathLike[str],
    name: str | None = None,
    *,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    defines: Mapping[str, object] = {},
    fast_math: bool = False,
) -> Any:
    """A kernel from C++ or OpenCL C, as text or in a file. Pointers to const are its inputs.

    `name` picks one of several functions. Plain code gives a `CompiledKernel`. Code on the AIE API
    is for Peano to compile, and gives an `aieplug.single_kernel.Kernel`.
    """
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"cpp_kernel takes text or a path, not {type(source).__name__}")
    if isinstance(include_dirs, str | os.PathLike):
        include_dirs = [include_dirs]
    if not isinstance(defines, Mapping):
        raise UsageError(f"defines are such as {{'N': 64}}, not {defines!r}")
    file, folders = "kernel.cpp", [*include_dirs]
    if isinstance(source, os.PathLike) or re.fullmatch(r"[^\n{]+\.(c|cc|cpp|cxx|cl)", source, re.I):
        path = Path(source).absolute()
        with reading(path) as data:
            source = data.decode("utf-8-sig", "replace")
        file, folders = str(path), [path.parent, *folders]
    text = checked_text(source)
    flags = [f"-I{folder}" for folder in folders]
    flags += [f"-D{key}={value}" for key, value in defines.items()]
    if _AIE_API.search(text):
        return _peano_kernel(text, name, flags)
    return ClangKernel(text, file, name, flags, fast_math)


def _peano_kernel(text: str, name: str | None, flags: list[str]) -> single_kernel.Kernel:
    """Plain clang cannot read the AIE API, so the signature comes from the text."""
    signatures = dict(_FUNCTION.findall(code_of(text)))
    if name is None and len(signatures) != 1:
        raise UsageError(
            f'say which extern "C" function is the kernel, with name=: {", ".join(signatures)}'
        )
    name = name or next(iter(signatures))
    parameters = None
    if name in signatures:
        parameters = [
            _parameter(each)
            for each in signatures[name].split(",")
            if len(each.split()) > 1 or "*" in each
        ]
    return single_kernel.Kernel(name, lambda isa: compile_cpp(text, isa, flags=flags), parameters)


def _parameter(declaration: str) -> single_kernel.Array | single_kernel.Scalar:
    pointee, *rest = re.split(r"[*&[]", declaration)
    words, name = pointee.split(), re.findall(r"\w+", declaration.split("[")[0])[-1]
    if rest:
        return single_kernel.Array(writes="const" not in words, name=name)
    if "bfloat16" in words:
        return single_kernel.Scalar(bfloat16(), name)
    dtype = next((_NOT_INT[word] for word in words if word in _NOT_INT), None)
    return single_kernel.Scalar(np.int64 if words.count("long") == 2 else dtype, name)
