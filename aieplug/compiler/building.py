"""The compiler's stages in order, with the results kept on disk."""

import linecache
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, TypeVar

from aieplug.arch.devices import NPU1
from aieplug.cache import kept
from aieplug.compiler import ir
from aieplug.compiler.ir import intrinsics
from aieplug.design.linking import LinkError, ObjectFile, link
from aieplug.errors import CompileError
from aieplug.log.conversions import harmless

if TYPE_CHECKING:
    from aieplug.compiler.codegen import Compiled
    from aieplug.compiler.packetizer import Packetized, Split

Made = TypeVar("Made")
_ROOM = NPU1.program_memory_size - 1024  # beside the code that calls the kernel


@dataclass(frozen=True)
class Build:
    """A kernel compiled for one ISA and one set of shapes."""

    assembly: str
    object: ObjectFile
    explanation: str
    lanes: int  # of its widest loop; 1 if it is scalar
    iis: tuple[int, ...]  # cycles a turn, for each innermost loop


class Compilation:
    """Takes a front end's IR. That has all helpers and captured values in it, so it is the key.

    LLVM and the later stages are loaded only if something is not in the cache.
    """

    def __init__(
        self, kernel: ir.ScalarKernel, sources: Mapping[str, Sequence[str]], fast_math: bool = False
    ) -> None:
        for function in kernel.module.functions.values() if fast_math else ():
            for instruction in function.instructions():
                if instruction.op in ("fadd", "fsub", "fmul"):
                    instruction.flags |= {"contract", "reassoc"}
        self.kernel, self._sources = kernel, sources
        self._key = (ir.print_module(kernel.module), kernel.name, kernel.parameters, kernel.size)

    @cached_property
    def _simplified(self) -> ir.ScalarKernel:
        from aieplug.compiler.ir.optimiser import simplified

        return simplified(self.kernel)

    @cached_property
    def _rolled(self) -> ir.ScalarKernel:
        """`_simplified` itself, if no loop of that is unrolled."""
        from aieplug.compiler.ir.optimiser import simplified

        rolled = simplified(self.kernel, unroll=False)
        is_same = ir.print_module(rolled.module) == ir.print_module(self._simplified.module)
        return self._simplified if is_same else rolled

    def split(self, scalars: dict[int, int]) -> "Split | None":
        """How the work may be cut into pieces, given its integer arguments by position."""

        def make() -> "Split | None":
            from aieplug.compiler.packetizer import find_split

            return find_split(self._simplified, scalars)

        return self._kept("split", (self._key, scalars), make)

    def overrun(self, scalars: dict[int, int]) -> tuple[int, int] | None:
        """An array's position and a byte outside it, if the kernel surely reaches one."""

        def make() -> tuple[int, int] | None:
            from aieplug.compiler.packetizer import find_overrun

            return find_overrun(self._simplified, scalars)

        return self._kept("overrun", (self._key, scalars), make)

    def transposed(self) -> "Compilation":
        """The kernel of two ids, with the second as its outer loop."""
        from aieplug.compiler.ir.editing import copy_module

        def other_id(builder: ir.Builder, call: ir.Instruction) -> ir.Value | None:
            if call.intrinsic != intrinsics.GLOBAL_ID:
                return None
            return intrinsics.global_id(builder, 1 - intrinsics.number(call))

        module = copy_module(self.kernel.module)
        for function in module.functions.values():
            intrinsics.rewrite(function, other_id)
        kernel = replace(self.kernel, module=module, size=self.kernel.size[::-1])
        return Compilation(kernel, self._sources)

    def build(self, isa: str, vectorise: bool, granule: int | None = None) -> Build:
        """With a split's `granule`, the code runs one piece."""
        key = self._key, self._sources, isa, vectorise, granule
        return self._kept("kernel", key, lambda: self._best_build(isa, vectorise, granule))

    def _kept(self, kind: str, key: object, make: Callable[[], Made]) -> Made:
        try:
            return kept(kind, key, make)
        except ir.Unsupported as error:
            raise CompileError(self._located(error)) from None

    def _best_build(self, isa: str, vectorise: bool, granule: int | None) -> Build:
        """The first way that compiles and fits. If none fits, the linker has the last word."""
        from aieplug.compiler.packetizer import packetize

        build, problem, tried = None, "", set()
        for kernel, as_vectors, given_up in self._ways(vectorise, granule):
            if (id(kernel), as_vectors) in tried:
                continue
            tried.add((id(kernel), as_vectors))
            try:
                packed = packetize(
                    kernel, isa, vectorise=as_vectors, ranged=bool(granule), granule=granule or 1
                )
                if as_vectors and packed.lanes == 1:
                    if kernel is not self._simplified:
                        continue  # scalar code is better unrolled
                    tried.add((id(kernel), False))
                build = self._build(packed, isa, problem and f"{given_up}: {problem}\n\n")
                if _fits(build.object, kernel.name):
                    return build
                problem = "the code would not fit in program memory"
            except CompileError as error:
                build, problem = None, self._located(error)
            except RecursionError:
                build, problem = None, f"{kernel.name} has too long a chain of operations"
        if build is None:
            raise CompileError(problem)
        return build

    def _ways(
        self, vectorise: bool, granule: int | None
    ) -> Iterator[tuple[ir.ScalarKernel, bool, str]]:
        """The fastest first: a kernel, whether to vectorise it, and what that gives up."""
        # Unrolling decides which loop a kernel without ids is split along.
        can_roll = bool(self.kernel.size) or not granule
        if vectorise:
            yield self._simplified, True, ""
        if vectorise and can_roll:
            yield self._rolled, True, "Unrolling is given up"
        yield self._simplified, False, "Vectors are given up"
        if can_roll:
            yield self._rolled, False, "Vectors and unrolling are given up"

    def _build(self, packed: "Packetized", isa: str, note: str) -> Build:
        from aieplug.compiler.codegen import compile_module

        explanation = note + self._advice() + packed.explain(self._quote)
        code = compile_module(packed.module, isa)
        loops = "".join(f"\n  {self._place(loop.line)}{loop}" for loop in code.loops)
        return Build(
            code.assembly,
            code.object,
            explanation.rstrip() + f"\n\nLoops on {isa}:{loops}" * bool(loops),
            packed.lanes,
            tuple(loop.ii for loop in code.loops),
        )

    def _advice(self) -> str:
        for each in self._simplified.function.instructions():
            if each.type == ir.F64 and each.op in ir.BINARY:
                advice = "float64 is done in software: make both operands float32, if that will do."
                return f"{self._place(each.line)}{advice}\n\n"
        return ""

    def _located(self, error: CompileError) -> str:
        return self._place(error.line if isinstance(error, ir.Unsupported) else None) + str(error)

    def _place(self, line: ir.SourceLine | None) -> str:
        return f"line {line.number}, {self._quote(line)}\n    " if line else ""

    def _quote(self, line: ir.SourceLine) -> str:
        lines = self._sources.get(line.file) or linecache.getlines(line.file)
        return harmless("".join(lines[line.number - 1 : line.number]).strip())


def _fits(code: ObjectFile, entry: str) -> bool:
    own = sum(len(section.data) for section in code.sections if section.is_code)
    if own <= _ROOM // 3:  # then it is not worth linking, to count the routines that it calls
        return True
    try:
        return len(link([code], entry, library=runtime_object, stack_size=0).code) <= _ROOM
    except LinkError:
        return False


def compiled(module: ir.Module, isa: str) -> "Compiled":
    """For IR that needs only the back end."""
    from aieplug.compiler.codegen import compile_module

    return kept("module", (ir.print_module(module), isa), lambda: compile_module(module, isa))


@lru_cache(maxsize=256)
def runtime_object(name: str, isa: str) -> ObjectFile | None:
    """A library for the linker: soft float, division and C's memory functions."""

    def make() -> ObjectFile | None:
        from aieplug.compiler import runtime
        from aieplug.compiler.codegen import compile_module

        if name not in runtime.NAMES:
            return None
        return compile_module(runtime.library([name]), isa).object

    return kept("runtime", (name, isa), make)
