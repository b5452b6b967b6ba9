"""Probes for timed runs. They count what a core does, and log its accesses for the fabric.

A log entry is two words: a tag, then an address or a set of `Kind`s. The tag holds the bundle's
number within the log, its address halved, and an `Entry`.
"""

from collections import Counter
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING

from aieplug.arch.devices import BANK_BYTES
from aieplug.arch.instruction import Bundle
from aieplug_sim.jit import Type, Value, i64, pointer, u32

from .probe import Probe
from .semantics.memory.access import store_address
from .state import MAC_TYPES, CoreState, meter_offset
from .translation.flight import Pending, Store
from .translation.operation import Operation

if TYPE_CHECKING:
    from .translation.pipeline import Pipeline

ENTRY_BYTES = 8
TAG_BITS = 32
BUNDLE_SHIFT = 16
SLOT_SHIFT = 3
SLOTS = 1 << 13  # for counters: a bundle's is half its address
_BYTES_LOOKED_UP = 8


class Entry(IntEnum):
    ONE_BANK = 0
    BOTH_BANKS = 1  # of an interleaved pair
    ISSUE = 2


class Kind(IntEnum):
    """What a bundle holds, in the order of the events INSTR_CALL to INSTR_STORE."""

    CALL = 0
    RETURN = 1
    VECTOR = 2
    LOAD = 3
    STORE = 4


class Metering(Probe):
    def __init__(self, pipeline: "Pipeline") -> None:
        super().__init__(pipeline)
        self._bank_bytes = BANK_BYTES[pipeline.context.isa.name]
        self._bundles: list[Bundle] = []
        self._sums: Counter[int] = Counter()  # by offset in the state
        self._entries = 0
        self._fetching: Operation | None = None
        self._pushed_in = 0
        self._cursor = self.frame.field(meter_offset("cursor")).load(pointer)
        bundles = self.frame.field(CoreState.bundles.offset).load(u32)
        self._first = (
            bundles - self.frame.field(meter_offset("first_bundle")).load(u32) << BUNDLE_SHIFT
        )

    def issued(self, bundle: Bundle) -> None:
        self._bundles.append(bundle)

    def performed(self, op: Operation, meaning: Callable[[Operation], None]) -> None:
        if meaning is store_address and len(op.instruction.memory_stages) > 1:
            self._log(Entry.ONE_BANK, op.running.values["address"])  # a part-word store reads first

    def loaded(self, op: Operation, address: Value, type: Type) -> None:
        size = type.bits // 8
        if ".4x" in op.instruction.mnemonic:
            self._access("loaded", address, _BYTES_LOOKED_UP)
        elif op is not self._fetching:  # the hardware's buffer holds the other lines that we read
            self._fetching = op
            self._access("loaded", address, size)

    def landed(self, result: Pending) -> None:
        if not isinstance(result, Store):
            return
        if "mask" in result.values:  # likewise, a push writes one line
            if self._pushed_in == len(self._bundles):
                return
            self._pushed_in = len(self._bundles)
        self._access("stored", result.values["address"], result.bits // 8)

    def multiplied(self, operands: str, products: int) -> None:
        self._sums[meter_offset("macs") + 8 * MAC_TYPES.index(operands)] += products

    def ended(self) -> None:
        """A block's bundles adjoin, so the running sum of `steps` is how often each one ran."""
        first, last = self._bundles[0], self._bundles[-1]
        steps = self.frame.field(meter_offset("steps")).load(pointer)
        counters = [
            (steps.offset(4 * first.address), 1),
            (steps.offset(4 * (last.address + last.size)), -1),
            *((self.frame.field(offset), amount) for offset, amount in self._sums.items()),
        ]
        for counter, amount in counters:
            counter.store(counter.load(i64) + amount)
        if self._entries:
            end = self._cursor.offset(ENTRY_BYTES * self._entries)
            self.frame.field(meter_offset("cursor")).store(end)

    def _access(self, counter: str, address: Value, size: int) -> None:
        self._sums[meter_offset(counter)] += size
        self._log(Entry.BOTH_BANKS if size > self._bank_bytes else Entry.ONE_BANK, address)

    def _log(self, entry: Entry, value: Value) -> None:
        slot = self._bundles[-1].address // 2
        tag = len(self._bundles) - 1 << BUNDLE_SHIFT | slot << SLOT_SHIFT | entry
        at = ENTRY_BYTES * self._entries
        self._cursor.offset(at).store(self._first + tag)
        self._cursor.offset(at + 4).store(value.view(u32))
        self._entries += 1


class Tracing(Metering):
    """Logs every bundle too, for a core whose trace unit needs its instructions or addresses."""

    def issued(self, bundle: Bundle) -> None:
        super().issued(bundle)
        kinds = 0
        for each in bundle.instructions:
            stores = each.mnemonic.startswith(("st", "vst"))
            kinds |= (each.mnemonic == "jl") << Kind.CALL | (each.mnemonic == "ret") << Kind.RETURN
            kinds |= (each.slot == "vec" and not each.is_no_op) << Kind.VECTOR
            kinds |= bool(each.memory_stages) << (Kind.STORE if stores else Kind.LOAD)
        self._log(Entry.ISSUE, self.frame.constant(u32, kinds))
