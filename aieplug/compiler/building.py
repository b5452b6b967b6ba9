"""The compiler's stages in order, with the results kept on disk."""

import linecache
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, TypeVar

from aieplug.cache import cached
from aieplug.compiler import ir
from aieplug.design.linking import ObjectFile
from aieplug.log.conversions import harmless

if TYPE_CHECKING:
    from aieplug.compiler.packetizer import Split

Made = TypeVar("Made")


@dataclass(frozen=True)
class Build:
    """A kernel compiled for one ISA and one set of shapes."""

    assembly: str
    object: ObjectFile
    explanation: str
    lanes: int  # of its widest loop; 1 if it is scalar
    iis: tuple[int, ...]  # cycles a turn, for each innermost loop


def _kept(kind: str, key: object, make: Callable[[], Made]) -> Made:
    made: Made = pickle.loads(cached(kind, repr(key).encode(), lambda: pickle.dumps(make())))
    return made


class Compilation:
    """Takes a front end's IR. That has all helpers and captured values in it, so it is the key.

    LLVM and the later stages are loaded only if something is not in the cache.
    """

    def __init__(self, kernel: ir.ScalarKernel, sources: Mapping[str, Sequence[str]]) -> None:
        self.kernel, self._sources = kernel, sources
        self._key = (ir.print_module(kernel.module), kernel.name, kernel.parameters, kernel.size)

    @cached_property
    def _simplified(self) -> ir.ScalarKernel:
        from aieplug.compiler.ir.optimiser import simplified

        return simplified(self.kernel)

    def split(self, scalars: dict[int, int]) -> "Split | None":
        """How the work may be cut into pieces, given its integer arguments by position."""

        def make() -> "Split | None":
            from aieplug.compiler.packetizer import find_split

            return find_split(self._simplified, scalars)

        return _kept("split", (self._key, scalars), make)

    def build(self, isa: str, vectorise: bool, ranged: bool) -> Build:
        def make() -> Build:
            from aieplug.compiler.backend import compile_module
            from aieplug.compiler.packetizer import packetize

            packed = packetize(self._simplified, isa, vectorise=vectorise, ranged=ranged)
            explanation = self._advice() + packed.explain(self._quote)
            code = compile_module(packed.module, isa)
            loops = "".join(f"\n  {self._place(loop.line)}{loop}" for loop in code.loops)
            return Build(
                code.assembly,
                code.object,
                explanation.rstrip() + f"\n\nLoops on {isa}:{loops}" * bool(loops),
                packed.lanes,
                tuple(loop.ii for loop in code.loops),
            )

        return _kept("kernel", (self._key, self._sources, isa, vectorise, ranged), make)

    def _advice(self) -> str:
        for each in self._simplified.function.instructions():
            if each.type == ir.F64 and each.op in ir.BINARY:
                advice = "float64 is done in software: make both operands float32, if that will do."
                return f"{self._place(each.line)}{advice}\n\n"
        return ""

    def _place(self, line: ir.SourceLine | None) -> str:
        return f"line {line.number}, {self._quote(line)}\n    " if line else ""

    def _quote(self, line: ir.SourceLine) -> str:
        lines = self._sources.get(line.file) or linecache.getlines(line.file)
        return harmless("".join(lines[line.number - 1 : line.number]).strip())


@lru_cache(maxsize=256)
def runtime_object(name: str, isa: str) -> ObjectFile | None:
    """A library for the linker: soft float, division and C's memory functions."""

    def make() -> ObjectFile | None:
        from aieplug.compiler import runtime
        from aieplug.compiler.backend import compile_module

        if name not in runtime.NAMES:
            return None
        return compile_module(runtime.library([name]), isa).object

    return _kept("runtime", (name, isa), make)
