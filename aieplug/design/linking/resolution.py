"""Finds what each name means, and so which sections a program needs."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from aieplug.arch.objects import Definition, ObjectFile, ObjectSection, Relocation
from aieplug.design.linking.firmware import firmware_object
from aieplug.errors import DesignError

# Given an undefined name and the instruction set, an object that defines it, if there is one.
Library = Callable[[str, str], ObjectFile | None]


class LinkError(DesignError):
    """Objects do not make a program that a core can hold."""


class Part(NamedTuple):
    """One section of one object, both by number."""

    file: int
    section: int


class Target(NamedTuple):
    """A place in a section, a distance from a symbol that the caller gives, or a number."""

    base: Part | str | None
    offset: int


class Resolver:
    def __init__(
        self,
        objects: Iterable[ObjectFile],
        isa: str,
        given: Collection[str],
        library: Library | None,
    ) -> None:
        self.objects: list[ObjectFile] = []
        self._isa, self._given, self._library = isa, given, library
        self._globals: dict[str, tuple[int, Definition]] = {}
        for each in objects:
            self._add(each)

    def _add(self, new: ObjectFile, from_library: bool = False) -> None:
        if new.isa != self._isa:
            raise LinkError(f"{new.name} is {new.isa} code, and this core runs {self._isa}")
        self.objects.append(new)
        for name, symbol in new.exports.items():
            yields = from_library or symbol.binding == "weak"
            if name in self._given:
                if not yields:
                    raise LinkError(f"{name!r} is defined twice: by the design and in {new.name}")
            elif name not in self._globals:
                self._globals[name] = len(self.objects) - 1, symbol
            elif not yields:
                file, earlier = self._globals[name]
                if earlier.binding != "weak":
                    first = self.objects[file].name
                    raise LinkError(f"{name!r} is defined twice: in {first} and in {new.name}")
                self._globals[name] = len(self.objects) - 1, symbol

    def section(self, part: Part) -> ObjectSection:
        return self.objects[part.file].sections[part.section]

    def target(self, part: Part, relocation: Relocation) -> Target:
        name, addend = relocation.target, relocation.addend
        if isinstance(name, int):
            return Target(Part(part.file, name), addend)
        if name in self._given:
            return Target(name, addend)
        file, symbol = self._globals[name]
        home = None if symbol.section is None else Part(file, symbol.section)
        return Target(home, symbol.offset + addend)

    def needed(self, root: Part) -> list[Part]:
        """The sections that `root` reaches, in the order of their objects."""
        reached, waiting = {root}, [root]
        missing: dict[str, str] = {}
        while waiting:
            part = waiting.pop()
            for relocation in self.section(part).relocations:
                name = relocation.target
                if isinstance(name, str) and (name in missing or not self._find(name)):
                    missing.setdefault(name, self.objects[part.file].name)
                    continue
                base = self.target(part, relocation).base
                if isinstance(base, Part) and base not in reached:
                    reached.add(base)
                    waiting.append(base)
        if missing:
            raise LinkError("\n".join(self._undefined(*each) for each in missing.items()))
        return sorted(reached)

    def _find(self, name: str) -> bool:
        for library in firmware_object, self._library:
            if name in self._globals or name in self._given:
                return True
            if library and (found := library(name, self._isa)):
                self._add(found, from_library=True)
        return name in self._globals

    def _undefined(self, name: str, user: str) -> str:
        mangled = [each for each in self._globals if each.startswith(f"_Z{len(name)}{name}")]
        if mangled:
            hint = f'; {mangled[0]!r} is, so declare it extern "C"'
        elif any(symbol.name == name for each in self.objects for symbol in each.symbols):
            hint = "; it is local to its file, so add .globl or remove static"
        else:
            near = difflib.get_close_matches(name, self._globals, n=1, cutoff=0.8)
            hint = f"; did you mean {near[0]!r}?" if near else ""
        return f"{name!r}, which {user} uses, is not defined{hint}"

    def symbols(self, part: Part) -> Iterator[Definition]:
        """Those in a section, but for a compiler's own labels and weak ones that gave way."""
        for symbol in self.objects[part.file].symbols:
            if symbol.section != part.section or symbol.name.startswith(".L"):
                continue
            if symbol.binding == "local" or self._globals.get(symbol.name) == (part.file, symbol):
                yield symbol
