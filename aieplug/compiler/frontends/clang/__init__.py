"""Plain C++ and OpenCL C kernels to IR, through clang.

`driver` runs clang with the headers in `include/`, `signatures` reads the kernel's parameters, and
`checks` refuses what a tile cannot do.
"""

import linecache
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from aieplug.compiler import ir
from aieplug.compiler.frontends import checked_text
from aieplug.compiler.frontends.clang.checks import check_supported
from aieplug.compiler.frontends.clang.driver import compile_to_ir
from aieplug.compiler.frontends.clang.signatures import parameters_of
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.editing import copy_module
from aieplug.compiler.ir.text.metadata import Metadata
from aieplug.compiler.ir.text.tokens import name_of
from aieplug.errors import CompileError, UsageError
from aieplug.log import include_dir, layout
from aieplug.text import plain

_DEFINITION = re.compile(r'^define (.*?)(@"[^"]*"|@[\w$.]+)\(.* !dbg (!\d+)', re.MULTILINE)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?', re.DOTALL)
_LONGEST_QUOTE = 200
_FROM_FIRMWARE = (layout.START_FUNCTION, layout.STOP_FUNCTION, layout.APPEND_FUNCTION)


def code_of(source: str) -> str:
    return _COMMENT_OR_STRING.sub(" ", source)


class ClangFrontEnd:
    def __init__(self, source: str, file: str, name: str | None, flags: Sequence[str] = ()) -> None:
        source = checked_text(source)
        self.is_opencl = bool(re.search(r"\b__kernel\b|\bkernel\s+void\b", code_of(source)))
        text = compile_to_ir(source, file, self.is_opencl, flags)
        try:
            self._read(text, name)
        except ir.Unsupported as error:
            if not error.line:
                raise
            at, number = error.line
            lines = source.split("\n") if at == file else linecache.getlines(at)
            quote = plain(" ".join("".join(lines[number - 1 : number]).split())[:_LONGEST_QUOTE])
            raise CompileError(f"{plain(at)}:{number}: {error}\n    {quote}") from None

    def _read(self, text: str, name: str | None) -> None:
        self._module, metadata = ir.read_module(text), Metadata(text)
        if "llvm.global_ctors" in self._module.globals:
            raise CompileError("a global's value must be known while compiling: make it constexpr")
        programs = {
            name_of(symbol): program
            for words, symbol, program in _DEFINITION.findall(text)
            if ("spir_kernel" in words or not self.is_opencl)
            and not re.search("internal|once", words)
        }
        names = {symbol: metadata.text(each, "name") for symbol, each in programs.items()}
        self._symbol = self._entry(names, name)
        self.name, entry = names[self._symbol], self._module.functions[self._symbol]
        self.parameters = parameters_of(entry, programs[self._symbol], metadata)
        self._make_whole(entry)
        check_supported(self._module, entry)

    def _entry(self, names: dict[str, str], wanted: str | None) -> str:
        """The function of that name, or else the one that no other calls and returns void."""
        called = {it.callee for f in self._module.functions.values() for it in f.instructions()}
        found = [s for s, name in names.items() if (name == wanted if wanted else s not in called)]
        found = [s for s in found if self._module.functions[s].returns == ir.VOID] or found
        if not names:
            raise CompileError("the source defines no kernel: write a function that is not static")
        if len(found) != 1:
            choices = ", ".join(names.values())
            raise UsageError(f"say which function is the kernel, with name=: {choices}")
        return found[0]

    def _make_whole(self, entry: ir.Function) -> None:
        """Nothing outside calls the rest, and the arrays never overlap."""
        module = self._module
        for name in _FROM_FIRMWARE:
            module.functions.pop(name, None)
        module.globals.pop(layout.STATE_VARIABLE, None)
        for item in module.globals.values():
            item.internal = True
        is_ours = cache(lambda file: include_dir() in Path(file).parents)
        for function in module.functions.values():
            for instruction in function.instructions():
                if instruction.line and is_ours(instruction.line.file):
                    instruction.line = None  # so that printf's code counts as its caller's line
            if function is not entry:
                function.attributes = {"internal", "alwaysinline"}
        for argument in entry.arguments:
            argument.attributes |= {"noalias"} if argument.type == ir.PTR else set()

    def translate(
        self, parameters: Sequence[ir.Parameter], size: tuple[int, ...]
    ) -> ir.ScalarKernel:
        module, asked = copy_module(self._module), []
        # OpenCL's first dimension is the fastest.
        dimensions = range(len(size))[:: -1 if self.is_opencl else 1]

        def ids(builder: ir.Builder, call: ir.Instruction) -> ir.Value | None:
            if call.callee not in ("aieplug_global_id", "aieplug_global_size"):
                return None
            asked.append(call)
            is_id = call.callee.endswith("id")
            value: ir.Value = ir.Constant(ir.I32, 0 if is_id else 1)
            for theirs, ours in enumerate(dimensions):
                count = ir.Constant(ir.I32, size[theirs])
                own = intrinsics.global_id(builder, ours) if is_id else count
                value = builder.select(builder.compare("eq", call.operands[0], theirs), own, value)
            return value

        for function in module.functions.values():
            intrinsics.rewrite(function, ids)
        if asked and not size:
            raise UsageError(
                f"{self.name} asks for its global id: give `run` a size, as in size=len(dst)"
            )
        size = tuple(size[each] for each in dimensions) if asked else ()
        return ir.ScalarKernel(module, self._symbol, tuple(parameters), size)
