"""The most stack that a program can use, from its frames and its call graph."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from aieplug.arch.isa import load_isa
from aieplug.arch.objects import CODE_ALIGNMENT
from aieplug.design.linking.resolution import LinkError, Part, Resolver, Target
from aieplug.errors import FormatError

_WAY_ROUND = "so the stack cannot be sized from the code; give stack_size= in bytes"
_JUMPS = ("j", "jz", "jnz", "jl")


class _Step(NamedTuple):
    """An instruction that bears on the stack."""

    offset: int
    mnemonic: str
    growth: int | None = 0  # None if it cannot be known
    indirect: bool = False


@dataclass(eq=False)
class _Function:
    name: str
    frame: int = 0
    indirect: bool = False  # it calls or jumps through a pointer
    ends: bool = False  # or else it runs on into the next
    reaches: set["_Function"] = field(default_factory=set)


def stack_needed(resolver: Resolver, parts: Sequence[Part], isa: str) -> int:
    """`parts` begin with the start-up code, which sets `sp`."""
    functions = _CallGraph(resolver, parts, isa).functions
    depths = dict.fromkeys(functions, 0)
    # A cycle with no frame in it costs nothing. Any other keeps growing.
    for _ in range(len(functions) + 1):
        deeper = {
            each: each.frame + max((depths[x] for x in each.reaches), default=0)
            for each in functions
        }
        if deeper == depths:
            return depths[functions[0]]
        depths = deeper
    names = " and ".join(sorted(repr(each.name) for each in functions if each in _reached(each)))
    raise LinkError(f"{names} may be recursive, {_WAY_ROUND}")


def _reached(start: _Function) -> set[_Function]:
    found, waiting = set[_Function](), [start]
    while waiting:
        new = waiting.pop().reaches - found
        found |= new
        waiting += new
    return found


class _CallGraph:
    def __init__(self, resolver: Resolver, parts: Sequence[Part], isa: str) -> None:
        self._resolver = resolver
        self._steps = {
            part: self._read(part, isa) for part in parts if resolver.section(part).is_code
        }
        self._starts = self._find_functions()
        self._offsets = {part: sorted(starts) for part, starts in self._starts.items()}
        self.functions = [
            self._starts[part][offset] for part in self._steps for offset in self._offsets[part]
        ]
        for part in self._steps:
            self._add_frames(part, sets_stack=part == parts[0])
        self._add_edges(parts)

    def _read(self, part: Part, isa: str) -> Sequence[_Step]:
        try:
            return _steps(self._resolver.section(part).data, isa)
        except FormatError as error:
            name = self._resolver.objects[part.file].name
            raise LinkError(f"in {name}, {error}, {_WAY_ROUND}") from None

    def _references(self, part: Part) -> Iterator[tuple[int, str | None, Target]]:
        """Each to code: where it is, the jump that makes it if one does, and where it leads."""
        steps = self._steps.get(part, ())
        jumps = {x.offset: x.mnemonic for x in steps if x.mnemonic in _JUMPS and not x.indirect}
        for relocation in self._resolver.section(part).relocations:
            target = self._resolver.target(part, relocation)
            if target.base in self._steps:
                yield relocation.offset, jumps.get(relocation.offset), target

    def _find_functions(self) -> Mapping[Part, Mapping[int, _Function]]:
        """One begins at each function symbol, and wherever a call lands."""
        starts: dict[Part, set[int]] = {part: {0} for part in self._steps}
        for part in self._steps:
            starts[part] |= {x.offset for x in self._resolver.symbols(part) if x.is_function}
            for _, jump, (base, offset) in self._references(part):
                assert isinstance(base, Part)
                if jump and offset % CODE_ALIGNMENT:
                    raise LinkError(
                        f"{self._name(base, offset)!r} is a jump's target, "
                        f"so it needs .align {CODE_ALIGNMENT} before it"
                    )
                starts[base] |= {offset} if jump == "jl" else set()
        return {
            part: {offset: _Function(self._name(part, offset)) for offset in offsets}
            for part, offsets in starts.items()
        }

    def _name(self, part: Part, offset: int) -> str:
        file = self._resolver.objects[part.file]
        names = (x.name for x in file.symbols if (x.section, x.offset) == (part.section, offset))
        return next(names, f"{file.name}+{offset:#x}")

    def _at(self, part: Part, offset: int) -> _Function:
        offsets = self._offsets[part]
        return self._starts[part][offsets[max(bisect_right(offsets, offset) - 1, 0)]]

    def _add_frames(self, part: Part, sets_stack: bool) -> None:
        for step in self._steps[part]:
            function = self._at(part, step.offset)
            if step.growth is None and not sets_stack:
                raise LinkError(f"{function.name!r} computes its stack pointer, {_WAY_ROUND}")
            function.frame += max(step.growth or 0, 0)
            function.indirect |= step.indirect
            function.ends |= step.mnemonic in ("j", "ret")
        for offset in self._offsets[part][1:]:
            if not (before := self._at(part, offset - 1)).ends:
                before.reaches.add(self._at(part, offset))

    def _add_edges(self, parts: Sequence[Part]) -> None:
        """A call through a pointer may reach any function whose address is taken."""
        taken = set()
        for part in parts:
            for offset, jump, (base, place) in self._references(part):
                assert isinstance(base, Part)
                callee = self._at(base, place)
                if jump == "jl" or (jump and callee is not self._at(part, offset)):
                    self._at(part, offset).reaches.add(callee)
                elif not jump and place in self._starts[base]:
                    taken.add(callee)
        for function in self.functions:
            if function.indirect:
                function.reaches |= taken


@lru_cache(256)
def _steps(code: bytes, isa: str) -> Sequence[_Step]:
    steps, end = [], 0
    while end < len(code):
        bundle = load_isa(isa).decode(code, end)
        end += bundle.size
        for each in bundle.instructions:
            if each.mnemonic in (*_JUMPS, "ret"):
                indirect = not isinstance(each.operands.get("target", 0), int)
                steps.append(_Step(bundle.address, each.mnemonic, indirect=indirect))
            elif any(access.register.name == "sp" for access in each.writes):
                step = each.operands.get("step")
                growth = step if isinstance(step, int) else None
                steps.append(_Step(bundle.address, each.mnemonic, growth))
    return steps
