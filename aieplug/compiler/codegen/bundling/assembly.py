"""Writes bundles and data as assembly text. Alignment comes from wider bundles, and is free."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from aieplug.arch.objects import CODE_ALIGNMENT
from aieplug.compiler import ir
from aieplug.compiler.codegen.bundling.layout import Bundle
from aieplug.compiler.codegen.bundling.timeline import Placed
from aieplug.compiler.codegen.machine.code import Address, Operand, shape_of
from aieplug.compiler.codegen.machine.target import SLOTS, Target

_BYTES_A_LINE = 32
_TELLING = ("vec", "mv", "st", "alu", "ldb", "lda", "lng")  # whose source line a bundle takes


class AssemblyWriter:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._lines: list[str] = []
        self._files: dict[str, int] = {}

    @property
    def text(self) -> str:
        files = [
            f"\t.file {number} {json.dumps(name, ensure_ascii=False)}"
            for name, number in self._files.items()
        ]
        return "\n".join([*files, *self._lines, ""])

    def function(self, name: str, internal: bool, bundles: Sequence[Bundle]) -> None:
        lines = self._lines
        lines += [f"\t.section .text.{name}", *[f"\t.globl {name}"] * (not internal)]
        lines += [f"\t.type {name},@function", f"{name}:"]
        current = None
        for bundle, idle in zip(bundles, self._padding(bundles), strict=True):
            lines += [f"{label}:" for label in bundle.labels]
            telling = sorted(bundle.placed, key=lambda each: _TELLING.index(each.option.form.slot))
            line = next((each.node.op.line for each in telling if each.node.op.line), current)
            if line and line != current:
                current, number = line, self._files.setdefault(line.file, len(self._files) + 1)
                lines.append(f"\t.loc {number} {line.number}")
            texts = {**idle, **{x.option.form.slot: self._instruction(x) for x in bundle.placed}}
            lines.append(
                "\t" + "; ".join(texts[slot] for slot in (*SLOTS, "lng", "nop") if slot in texts)
            )

    def data(self, item: ir.Global) -> None:
        lines, name = self._lines, item.name
        lines.append(f"\t.section {'.rodata' if item.constant else '.data'}.{name}")
        lines += [
            *[f"\t.globl {name}"] * (not item.internal),
            f"\t.align {item.align or 1}",
            f"{name}:",
        ]
        start = 0
        for end in [*sorted(item.addresses), len(item.data)]:
            if any(item.data[start:end]):
                runs = (
                    item.data[at : min(end, at + _BYTES_A_LINE)]
                    for at in range(start, end, _BYTES_A_LINE)
                )
                lines += ["\t.byte " + ",".join(map(str, run)) for run in runs]
            elif end > start:
                lines.append(f"\t.zero {end - start}")
            if end in item.addresses:
                lines.append("\t.word {}{:+}".format(*item.addresses[end]))
            start = end + 4

    def _instruction(self, placed: Placed) -> str:
        op = placed.node.op
        shape = shape_of(self._target, (placed.option.form.mnemonic,), op.operands)
        assert shape
        spellings = {role: self._spell(value) for role, value in op.operands.items()}
        return shape.options[0].form.text({"b": spellings.get("a", ""), **spellings})

    def _spell(self, value: Operand) -> str:
        if isinstance(value, Address):
            return f"#{value.symbol}" + (f"{value.plus:+}" if value.plus else "")
        isa = self._target.isa
        return isa.spell(isa.registers[value]) if isinstance(value, str) else f"#{value}"

    def _padding(self, bundles: Sequence[Bundle]) -> Iterator[Mapping[str, str]]:
        """For each bundle, the no-ops that make it as wide as alignment needs."""
        starts = [index for index, bundle in enumerate(bundles) if bundle.aligned]
        for start, end in zip(starts, [*starts[1:], len(bundles)], strict=True):
            menus = [
                _widths(
                    self._target, frozenset(x.option.form.slot for x in each.placed), each.full_size
                )
                for each in bundles[start:end]
            ]
            sizes = _aligned_sizes(menus) if end < len(bundles) else [min(menu) for menu in menus]
            yield from (menu[size] for menu, size in zip(menus, sizes, strict=True))


def _aligned_sizes(menus: Sequence[Mapping[int, object]]) -> list[int]:
    """The least widening, of the last bundles, that ends on a boundary."""
    sizes = [min(menu) for menu in menus]
    gap = -sum(sizes) % CODE_ALIGNMENT
    best: dict[int, tuple[int, dict[int, int]]] = {0: (0, {})}  # by bytes added, modulo alignment
    for index in reversed(range(len(menus))):
        if best.get(gap, (CODE_ALIGNMENT,))[0] == gap:
            break
        for added, widened in list(best.values()):
            for size in menus[index]:
                total = added + size - sizes[index]
                if total < best.get(total % CODE_ALIGNMENT, (total + 1,))[0]:
                    best[total % CODE_ALIGNMENT] = total, {**widened, index: size}
    return [best[gap][1].get(index, size) for index, size in enumerate(sizes)]


@cache
def _widths(
    target: Target, slots: frozenset[str], full_size: bool
) -> Mapping[int, Mapping[str, str]]:
    """The sizes that a bundle can have, each with the no-ops that make the assembler choose it."""
    isa = target.isa
    no_ops = {form.slot: form.mnemonic for form in reversed(isa.forms)}
    widths: dict[int, Mapping[str, str]] = {}
    for layout in isa.formats:
        chosen = next(each for each in isa.formats if layout.slots.keys() <= each.slots.keys())
        if slots <= layout.slots.keys() and chosen is layout:
            widths.setdefault(layout.size, {x: no_ops[x] for x in layout.slots if x not in slots})
    return {max(widths): widths[max(widths)]} if full_size else widths
