"""Plain C++ and OpenCL C kernels to IR, through clang."""

import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from aieplug.compiler import ir, runtime
from aieplug.compiler.frontends.clang.driver import compile_to_ir
from aieplug.compiler.frontends.clang.signatures import parameters_of
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.metadata import Metadata
from aieplug.compiler.ir.tokens import name_of
from aieplug.errors import CompileError, UsageError
from aieplug.log import include_dir, layout

_DEFINITION = re.compile(r'^define (.*?)(@"[^"]*"|@[\w$.]+)\(.* !dbg (!\d+)', re.MULTILINE)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_FROM_FIRMWARE = (layout.START_FUNCTION, layout.STOP_FUNCTION, layout.APPEND_FUNCTION)


def code_of(source: str) -> str:
    return _COMMENT_OR_STRING.sub(" ", source)


def _is_supplied(callee: str) -> bool:
    return callee.startswith(("llvm.", "aieplug")) or callee in runtime.NAMES


class ClangFrontEnd:
    def __init__(self, source: str, file: str, name: str | None, flags: Sequence[str] = ()) -> None:
        self.is_opencl = bool(re.search(r"\b__kernel\b|\bkernel\s+void\b", code_of(source)))
        text = compile_to_ir(source, file, self.is_opencl, flags)
        self._module, metadata = ir.read_module(text), Metadata(text)
        if "llvm.global_ctors" in self._module.globals:
            raise CompileError("a global's value must be known while compiling: make it constexpr")
        programs = {
            name_of(symbol): program
            for words, symbol, program in _DEFINITION.findall(text)
            if ("spir_kernel" in words or not self.is_opencl)
            and not re.search("internal|once", words)
        }
        names = {
            symbol: metadata.field(each, "name").strip('"') for symbol, each in programs.items()
        }
        symbol = self._entry(names, name)
        self.name, self._symbol = names[symbol], symbol
        entry = self._module.functions[symbol]
        self.parameters = tuple(parameters_of(entry, programs[symbol], metadata))
        self._make_whole(entry)
        self._check_calls(entry)

    def _entry(self, names: dict[str, str], wanted: str | None) -> str:
        """The function of that name, or else the one that no other calls and returns void."""
        called = {it.callee for f in self._module.functions.values() for it in f.instructions()}
        found = [s for s, name in names.items() if (name == wanted if wanted else s not in called)]
        found = [s for s in found if self._module.functions[s].returns == ir.VOID] or found
        if not names:
            raise CompileError("the source defines no kernel: write a function that is not static")
        if len(found) != 1:
            raise UsageError(
                f"say which function is the kernel, with name=: {', '.join(names.values())}"
            )
        return found[0]

    def _make_whole(self, entry: ir.Function) -> None:
        """Nothing outside calls the rest, and the arrays never overlap."""
        module = self._module
        for name in _FROM_FIRMWARE:
            module.functions.pop(name, None)
        module.globals.pop(layout.STATE_VARIABLE, None)
        for item in module.globals.values():
            item.internal = True
        for function in module.functions.values():
            for instruction in function.instructions():
                if instruction.line and include_dir() in Path(instruction.line.file).parents:
                    instruction.line = None  # so that printf's code counts as its caller's line
            if function is not entry:
                function.attributes = {"internal", "alwaysinline"}
        for argument in entry.arguments:
            argument.attributes |= {"noalias"} if argument.type == ir.PTR else set()

    def _check_calls(self, entry: ir.Function) -> None:
        functions, reached = self._module.functions, [entry]
        for call in (each for function in reached for each in function.instructions()):
            if call.callee in functions:
                reached += [functions[call.callee]] * (functions[call.callee] not in reached)
            elif call.callee and not _is_supplied(call.callee):
                mangled = re.match(r"_Z(\d+)(.*)", call.callee)
                name = mangled[2][: int(mangled[1])] if mangled else call.callee
                place = f"{call.line.file}:{call.line.number}: " if call.line else ""
                if name.startswith(("_Zn", "_Zd")) or name in ("malloc", "calloc", "free"):
                    raise CompileError(f"{place}a tile has no heap: use a local or a static array")
                raise CompileError(f"{place}a tile has no {name}: define it in the kernel's source")

    def translate(
        self, parameters: Sequence[ir.Parameter], size: tuple[int, ...]
    ) -> ir.ScalarKernel:
        module, asked = deepcopy(self._module), []
        # OpenCL's first dimension is the fastest.
        dimensions = range(len(size))[:: -1 if self.is_opencl else 1]

        def ids(builder: ir.Builder, call: ir.Instruction) -> ir.Value | None:
            if call.callee not in ("aieplug_global_id", "aieplug_global_size"):
                return None
            asked.append(call)
            is_id = call.callee.endswith("id")
            value: ir.Value = ir.Constant(ir.I32, 0 if is_id else 1)
            for theirs, ours in enumerate(dimensions):
                own = (
                    intrinsics.global_id(builder, ours)
                    if is_id
                    else ir.Constant(ir.I32, size[theirs])
                )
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
