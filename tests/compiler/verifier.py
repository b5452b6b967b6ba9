"""Checks machine code against the rules of the silicon, which the simulator does not enforce.

It works from the bytes, and shares nothing with the compiler but the instruction tables.
"""

import re
from functools import cache

from aieplug.arch.disassembler import bundles
from aieplug.arch.hazards import claims

REACH = 11  # bundles over which two instructions can affect each other
LOCKS = ("acq", "rel")


def _parts(register):
    return [part.name for part in register.parts or (register,)]


@cache
def _claims(isa, slot, mnemonic, operands):
    values = dict(operands)
    forms = (each for each in isa.forms_by_mnemonic[mnemonic] if each.slot == slot)
    form = next(each for each in forms if each.encode(values) is not None)
    names = {role: [value.name] for role, value in operands if not isinstance(value, int)}
    return tuple(claims(form, [rule for rule in isa.usage if rule.covers(form)], names))


class Listing:
    def __init__(self, code, isa):
        self.isa, self.bundles = isa, list(bundles(code, isa))
        self.index = {each.address: index for index, each in enumerate(self.bundles)}
        self.work = [
            [each for each in bundle.instructions if not each.mnemonic.startswith("nop")]
            for bundle in self.bundles
        ]
        self.jumps = {
            index: each
            for index, work in enumerate(self.work)
            for each in work
            if each.mnemonic in ("j", "jl", "jz", "jnz", "jnzd", "ret")
        }
        self.loops, registers = {}, {}  # the first bundle, by the last
        for work in self.work:
            for each in work:
                if each.mnemonic == "movxm" and each.operands["dst"].name in ("ls", "le"):
                    registers[each.operands["dst"].name] = self.index.get(each.operands["a"])
                if len(registers) == 2:
                    self.loops[registers["le"]] = registers["ls"]
                    registers = {}
        self.following = cache(self._following)

    def _following(self, index):
        jump = self.jumps.get(index - self.isa.branch_delay)
        found = {self.loops.get(index)}
        if jump and isinstance(target := jump.operands.get("target"), int):
            found.add(self.index.get(target))
        if not jump or jump.mnemonic not in ("j", "jl", "ret"):
            found.add(index + 1 if index + 1 < len(self.bundles) else None)
        return found - {None}

    def later(self, index):
        """Each (distance, bundle) that may run soon after a bundle, itself first."""
        front = {index}
        for distance in range(REACH + 1):
            yield from ((distance, each) for each in front)
            front = {following for each in front for following in self.following(each)}

    def claims(self, instruction):
        operands = tuple(instruction.operands.items())
        return _claims(self.isa, instruction.slot, instruction.mnemonic, operands)

    def violations(self):
        """Each as (rule, address, detail)."""
        for index, bundle in enumerate(self.bundles):
            found = [*self._clashes(index), *self._control(index)] if self.work[index] else []
            yield from ((rule, bundle.address, detail) for rule, detail in found)
        for last, first in self.loops.items():
            if None not in (first, last):
                address = self.bundles[last].address
                yield from ((rule, address, "") for rule in self._loop_faults(first, last))

    def _effects(self, instruction):
        """Units, and registers as units too, since two writes must not land together."""
        writes = (
            (name, write.stage, False)
            for write in instruction.writes
            for name in _parts(write.register)
            if not name.startswith("sr")
        )
        return [*self.claims(instruction), *writes]

    def _clashes(self, index):
        limits = self.isa.limits
        own = [(each, self._effects(each)) for each in self.work[index]]
        for distance, other in self.later(index):
            for second in self.work[other]:
                wanted = self._effects(second)
                for first, effects in own:
                    if first is second and not distance:
                        continue
                    detail = f"{first.text} / +{distance} {second.text}"
                    for unit, stage, weak in effects:
                        if (unit, stage - distance, False) in wanted or (
                            not weak and (unit, stage - distance, True) in wanted
                        ):
                            yield unit, detail
                    if first.memory_stages and second.mnemonic.startswith(LOCKS):
                        early = first.memory_stages[-1] - distance >= limits["lock_stall_stage"]
                        yield from [("access before a lock", detail)] * early
                    if second.memory_stages and first.mnemonic.startswith(LOCKS):
                        early = second.memory_stages[0] + distance <= limits["lock_resume_stage"]
                        yield from [("access after a lock", detail)] * early

    def _control(self, index):
        if not (jump := self.jumps.get(index)):
            return
        end = index + 1 + self.isa.branch_delay
        if isinstance(target := jump.operands.get("target"), int) and target % 16:
            yield "unaligned target", jump.text
        if any(slot in self.jumps or slot in self.loops for slot in range(index + 1, end)):
            yield "a jump or a loop's end in a delay slot", jump.text
        if jump.mnemonic == "jl" and end < len(self.bundles) and self.bundles[end].address % 16:
            yield "unaligned return", jump.text
        if jump.mnemonic in ("jl", "ret"):
            for at in range(max(0, index - 3), min(end, len(self.work))):
                for each in self.work[at]:
                    if any(at + write.stage > end for write in each.writes):
                        yield "a result in flight between functions", each.text

    def _loop_faults(self, first, last):
        start, end = self.bundles[first], self.bundles[last]
        if start.address % 16 or end.address % 16 or end.size != 16:
            yield "unaligned loop"
        if any(len(each.memory_stages) > 1 for each in self.work[last]):
            yield "a part-word store ends a loop"
        for index in range(last):
            bundle = self.bundles[index]
            near = end.address - bundle.address - bundle.size < self.isa.limits["loop_setup_bytes"]
            if near and any(
                write.register.name in ("lc", "ls", "le")
                for each in self.work[index]
                for write in each.writes
            ):
                yield "a loop is set up too near its end"

    def closest_uses(self, closest=None):
        """The least distance at which each kind of read takes each kind of result."""
        closest = {} if closest is None else closest
        readers = [{} for _ in self.work]
        for index, work in enumerate(self.work):
            for read in (read for each in work for read in each.reads):
                for name in _parts(read.register):
                    readers[index].setdefault(name, []).append(read)
        writers = [
            [
                (name, write)
                for each in work
                for write in each.writes
                for name in _parts(write.register)
            ]
            for work in self.work
        ]
        for index, writes in enumerate(writers):
            later = list(self.later(index)) if writes else []
            near = [(at - index, at) for at in range(max(0, index - REACH), index)] + later
            for name, write in writes:
                landings = (
                    at + x.stage for at, other in near for own, x in writers[other] if own == name
                )
                replaced = min((each for each in landings if each > write.stage), default=99)
                for distance, other in later:
                    for read in readers[other].get(name, ()):
                        bypass = write.bypass is not None and write.bypass == read.bypass
                        if distance and write.stage - bypass < distance + read.stage <= replaced:
                            key = (_file(name), write.stage, read.stage, bypass)
                            closest[key] = min(distance, closest.get(key, distance))
        return closest


@cache
def _file(name):
    files = {"w": "vector", "[ab]m": "accumulator", r"r\d": "scalar", r"p\d|sp": "pointer"}
    files |= {r"m\d|d[jnc]\d": "modifier", r"s\d": "shift", "cr|.*Sign": "control"}
    return next((file for pattern, file in files.items() if re.match(pattern, name)), name)
