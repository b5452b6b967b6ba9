"""Packetizes loads and stores, by addressing mode.

An array has 64 spare bytes at each end. So a block of up to 64 bytes with an active lane in it can
be loaded whole, and stored by blending with what it held. A block with no active lane, which could
be anywhere, is sent to the start of the array instead or, since a piece may lack that, to a decoy.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.ir.linear import Linear
from aieplug.compiler.packetizer.analysis import VECTOR_BYTES, Obstacle
from aieplug.compiler.packetizer.analysis.accesses import Access, Mode
from aieplug.compiler.packetizer.vectors.alignment import Alignment
from aieplug.compiler.packetizer.vectors.interleaving import regrouped
from aieplug.compiler.packetizer.vectors.lanes import Lanes, Mask
from aieplug.compiler.packetizer.vectors.masks import Masks

_HALF = VECTOR_BYTES // 2  # the least alignment of a plain vector access


class _Span(NamedTuple):
    """The consecutive elements among which the lanes of a regular access lie."""

    pointer: ir.Value
    address: Linear
    type: ir.Type
    slot: int  # of the access, among the elements that lie between one lane and the next
    positions: list[int]  # of each lane


class _Member(NamedTuple):
    access: Access
    vector: ir.Value
    mask: Mask


@dataclass
class _Group:
    """Stores to one span that wait to be made as one."""

    span: _Span
    members: dict[int, _Member] = field(default_factory=dict)  # by slot


class LoadsAndStores:
    def __init__(self, lanes: Lanes, masks: Masks, alignment: Alignment, at_edge: bool) -> None:
        self.lanes, self.masks, self.alignment, self.at_edge = lanes, masks, alignment, at_edge
        self.plan, self.builder = lanes.plan, lanes.builder
        self._decoys = self.plan.facts.memory.decoys
        self._loaded: dict[object, ir.Value] = {}
        self._waiting: dict[object, _Group] = {}

    def load(self, access: Access, mask: Mask) -> None:
        it, lanes, builder = access.instruction, self.lanes, self.builder
        self._make_way(access)
        if access.mode is Mode.SCALAR:
            pointer = lanes.scalar(it.operands[0])
            is_safe = self.plan.is_safe(access) and access.arrays[0] not in self._decoys
            if mask and not self.masks.has_lanes(mask) and not is_safe:
                pointer = builder.select(builder.any(mask), pointer, self._idle_place(access))
            lanes.scalars[it] = builder.copy(it, it.type, pointer)
        elif access.mode is Mode.ARBITRARY:
            lanes.define(it, self._gather(access, mask))
        else:
            span = self._span(access)
            if mask and self._needs_guard(access, mask, span):
                parts = []
                for start, type, align in self._blocks(access, span):
                    active = self._lanes_within(span, start, type.lanes, mask)
                    pointer = self._guarded(access, span, start, active)
                    parts.append(builder.load(type, pointer, align))
                whole = builder.concatenate(parts)
            else:
                whole = self._load_span(span)
            if access.mode is Mode.INTERLEAVED:
                whole = builder.shuffle(whole, None, span.positions)
            lanes.define(it, whole)

    def _idle_place(self, access: Access) -> ir.Value:
        return self._decoys.get(access.arrays[0], access.arrays[0])

    def _gather(self, access: Access, mask: Mask) -> ir.Value:
        it, builder = access.instruction, self.builder

        def fetch(lane: ir.Value) -> ir.Value:
            pointer = self.lanes.lane(it.operands[0], lane)
            if mask and not self.at_edge:
                is_active = builder.extract(mask, lane)
                pointer = builder.select(is_active, pointer, self._idle_place(access))
            return builder.copy(it, it.type, pointer)

        if self.at_edge:
            return self.lanes.each_lane(mask, it.type, fetch)
        return self.lanes.each_lane(None, it.type, fetch, unroll=True)

    def store(self, access: Access, mask: Mask) -> None:
        it, lanes, builder = access.instruction, self.lanes, self.builder
        if access.mode in (Mode.SEQUENTIAL, Mode.INTERLEAVED):
            self._postpone(access, mask)
            return
        self.flush()

        def put(lane: ir.Value) -> ir.Value:
            return builder.copy(it, ir.VOID, *(lanes.lane(each, lane) for each in it.operands))

        def put_last() -> list[ir.Value]:
            put(ir.Constant(ir.I32, lanes.count - 1))
            return []

        if access.mode is Mode.SCALAR and (not mask or self.plan.values.strides[it] == 0):
            builder.when(self.masks.any(mask), put_last)
        else:
            lanes.each_lane(mask, ir.VOID, put, unroll=not mask)

    def flush(self) -> None:
        """Make the stores that wait, and forget what was loaded."""
        line = self.builder.line
        for group in self._waiting.values():
            self._store_group(group)
        self._waiting.clear()
        self._loaded.clear()
        self.builder.line = line

    def _make_way(self, access: Access, joining: _Group | None = None) -> None:
        groups = [group for group in self._waiting.values() if group is not joining]
        waiting = (member.access for group in groups for member in group.members.values())
        if any(access.may_meet(each, self.lanes.count) for each in waiting):
            self.flush()

    def _span(self, access: Access) -> _Span:
        stride, size, count = access.stride or 0, access.type.size, self.lanes.count
        spacing = abs(stride) // size
        slot = access.address.constant // size % spacing
        offset = min(0, (count - 1) * stride) - slot * size
        pointer = self.lanes.scalar(access.instruction.operands[-1])
        positions = list(range(slot, count * spacing, spacing))
        return _Span(
            self.builder.apply("add", pointer, offset),
            access.address + offset,
            access.type.vector(count * spacing),
            slot,
            positions if stride > 0 else positions[::-1],
        )

    def _load_span(self, span: _Span) -> ir.Value:
        modulus, remainder = self.alignment.residue(self.plan, span.address)
        size = span.type.element.size
        if not remainder or remainder % size or modulus < _HALF or span.type.size % modulus:
            return self._load_once(span, 0, span.type, math.gcd(modulus, remainder))
        # Windows on aligned blocks, which neighbouring accesses share.
        block = span.type.vector(modulus // size)
        starts = range(-remainder, span.type.size, modulus)
        # Each is loaded late, so that it can take the register of one that is done with.
        pairs = itertools.pairwise(self._load_once(span, at, block, modulus) for at in starts)
        windows = [self.builder.window(a, b, remainder // size, block.lanes) for a, b in pairs]
        return self.builder.concatenate(windows)

    def _load_once(self, span: _Span, offset: int, type: ir.Type, align: int) -> ir.Value:
        key = (span.address.variable_part, span.address.constant + offset, type)
        if key not in self._loaded:
            pointer = self.builder.apply("add", span.pointer, offset)
            self._loaded[key] = self.builder.load(type, pointer, max(align, type.element.size))
        return self._loaded[key]

    def _needs_guard(self, access: Access, mask: ir.Value, span: _Span) -> bool:
        if self.masks.has_lanes(mask) and span.type.size <= VECTOR_BYTES:
            return False
        return self.at_edge or not (self.plan.is_safe(access) or access in self.plan.confined)

    def _align(self, span: _Span) -> int:
        known = math.gcd(*self.alignment.residue(self.plan, span.address))
        return max(known, span.type.element.size)

    def _blocks(self, access: Access, span: _Span) -> list[tuple[int, ir.Type, int]]:
        """The first element, type and alignment of each part that is guarded by itself."""
        size = math.gcd(span.type.size, VECTOR_BYTES)
        align = math.gcd(self._align(span), size, self.plan.facts.divisor(access.arrays[0]))
        type = span.type.vector(size // access.type.size)
        return [(start, type, align) for start in range(0, span.type.lanes, type.lanes)]

    def _lanes_within(self, span: _Span, start: int, count: int, mask: ir.Value) -> ir.Value:
        inside = tuple(int(start <= position < start + count) for position in span.positions)
        if all(inside):
            return mask
        return self.builder.binary("and", mask, ir.ConstantVector(mask.type, inside))

    def _guarded(self, access: Access, span: _Span, start: int, active: ir.Value) -> ir.Value:
        pointer = self.builder.apply("add", span.pointer, start * access.type.size)
        return self.builder.select(self.builder.any(active), pointer, self._idle_place(access))

    def _postpone(self, access: Access, mask: Mask) -> None:
        span = self._span(access)
        key = (span.address.variable_part, span.address.constant, span.type, access.stride)
        self._make_way(access, joining=self._waiting.get(key))
        members = self._waiting.setdefault(key, _Group(span)).members
        vector = self.lanes.vector(access.instruction.operands[0])
        if mask and span.slot in members:
            vector = self.builder.select(mask, vector, members[span.slot].vector)
            mask = self.masks.either(members[span.slot].mask, mask)
        members[span.slot] = _Member(access, vector, mask)

    def _interleaved(
        self, group: _Group, vectors: dict[int, ir.Value], filler: ir.Value
    ) -> ir.Value:
        span, count = group.span, self.lanes.count
        spacing = span.type.lanes // count
        lanes = range(count) if span.positions[0] < span.positions[1] else range(count)[::-1]
        order = [slot * count + lane for lane in lanes for slot in range(spacing)]
        members = tuple(vectors.get(slot, filler) for slot in range(spacing))

        def interleave(members: tuple[ir.Value, ...]) -> ir.Value:
            return self.builder.shuffle(self.builder.concatenate(members), None, order)

        if order == sorted(order):
            return members[0]
        return regrouped(self.builder, members, order, interleave) or interleave(members)

    def _store_group(self, group: _Group) -> None:
        span, builder, members = group.span, self.builder, group.members
        access, vector, _ = next(iter(members.values()))
        builder.line = access.instruction.line
        vectors = {slot: member.vector for slot, member in members.items()}
        data = self._interleaved(group, vectors, ir.Undefined(vector.type))
        written = self._written(group)
        if written is None:
            builder.store(data, span.pointer, self._align(span))
            return
        is_local = not all(isinstance(array, ir.Argument) for array in access.arrays)
        if is_local and self._align(span) < min(span.type.size, VECTOR_BYTES):
            raise Obstacle("it stores part of an unaligned vector to a local array", builder.line)
        if any(it.mask and self._needs_guard(it.access, it.mask, span) for it in members.values()):
            for start, type, align in self._blocks(access, span):
                active = builder.window(written, None, start, type.lanes)
                part = builder.window(data, None, start, type.lanes)
                self._blend(part, active, self._guarded(access, span, start, active), align)
        else:
            self._blend(data, written, span.pointer, self._align(span))

    def _written(self, group: _Group) -> Mask:
        """Which of a span's elements are stored."""
        span, members = group.span, group.members
        spacing = span.type.lanes // self.lanes.count
        if not any(member.mask for member in members.values()):
            pattern = tuple(int(each % spacing in members) for each in range(span.type.lanes))
            return None if all(pattern) else ir.ConstantVector(ir.I1.vector(len(pattern)), pattern)
        if members[span.slot].access.mode is Mode.SEQUENTIAL:
            return members[span.slot].mask
        type = ir.integer(span.type.bits, self.lanes.count)
        flags = {
            slot: self.builder.cast("sext", it.mask, type) if it.mask else ir.Constant(type, -1)
            for slot, it in members.items()
        }
        return self.builder.compare("ne", self._interleaved(group, flags, ir.Constant(type, 0)), 0)

    def _blend(self, data: ir.Value, mask: ir.Value, pointer: ir.Value, align: int) -> None:
        held = self.builder.load(data.type, pointer, align)
        self.builder.store(self.builder.select(mask, data, held), pointer, align)
