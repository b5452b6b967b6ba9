"""Finds the translated code for a core's next bundle, without leaving native code."""

import ctypes
import functools

from aieplug_sim.jit.engine import Library, cached_library

from .state import CoreState, Stop

_SPREAD = 0x9E37_79B9
_HOME_SHIFT = 8  # of a key, to give the first slot to try
_SPARSENESS = 4  # the fewest slots for each entry
_SLOT_WORDS = 3  # key, function, and the entry's number in that function


def entry_key(pc: int, flight: int, variant: int) -> int:
    return (flight + pc * _SPREAD) ^ variant


class EntryTable:
    """An open-addressed hash table. Its first word is the mask of a slot's index.

    It never changes once made, so cores in any thread may share it.
    """

    def __init__(self, slots: int = 256) -> None:
        self._entries: dict[int, tuple[int, int]] = {}
        self._words = (ctypes.c_int64 * (1 + _SLOT_WORDS * slots))(slots - 1)
        self.address = ctypes.addressof(self._words)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def extended(self, keys: list[int], function: int) -> "EntryTable":
        """A copy that also has a function's entries, which come in the order of their numbers."""
        new = {key: (function, number) for number, key in enumerate(keys) if key not in self}
        entries, slots = self._entries | new, self._words[0] + 1
        if _SPARSENESS * len(entries) > slots:
            table, new = EntryTable(2 << (_SPARSENESS * len(entries)).bit_length()), entries
        else:
            table = EntryTable(slots)
            ctypes.memmove(table._words, self._words, ctypes.sizeof(self._words))
        table._entries = entries
        for key in new:
            table._insert(key)
        return table

    def _insert(self, key: int) -> None:
        words, index = self._words, key >> _HOME_SHIFT
        while words[first := 1 + _SLOT_WORDS * (index & words[0])]:
            index += 1
        words[first] = key
        words[first + 1], words[first + 2] = self._entries[key]


def _dispatcher_ir() -> str:
    fields = "\n".join(
        f"%{name}.at = getelementptr i8, ptr %state, i64 {getattr(CoreState, name).offset}"
        for name in ("bundles", "limit", "pc", "flight", "variant", "entries")
    )
    return f"""
    define i64 @run(ptr %state) nounwind {{
        {fields}
        br label %next
    next:
        %bundles = load i64, ptr %bundles.at
        %limit = load i64, ptr %limit.at
        %in.budget = icmp slt i64 %bundles, %limit
        br i1 %in.budget, label %hash, label %spent
    hash:
        %pc = load i64, ptr %pc.at
        %flight = load i64, ptr %flight.at
        %variant = load i64, ptr %variant.at
        %spread = mul i64 %pc, {_SPREAD}
        %usual = add i64 %flight, %spread
        %key = xor i64 %usual, %variant
        %table = load ptr, ptr %entries.at
        %mask = load i64, ptr %table
        %slots = getelementptr i64, ptr %table, i64 1
        %home = lshr i64 %key, {_HOME_SHIFT}
        br label %probe
    probe:
        %index = phi i64 [%home, %hash], [%following, %other]
        %wrapped = and i64 %index, %mask
        %slot = getelementptr [{_SLOT_WORDS} x i64], ptr %slots, i64 %wrapped
        %stored = load i64, ptr %slot
        %matches = icmp eq i64 %stored, %key
        br i1 %matches, label %enter, label %other
    other:
        %following = add i64 %index, 1
        %empty = icmp eq i64 %stored, 0
        br i1 %empty, label %untranslated, label %probe
    enter:
        store i64 0, ptr %variant.at
        %function.at = getelementptr i64, ptr %slot, i64 1
        %function = load ptr, ptr %function.at
        %number.at = getelementptr i64, ptr %slot, i64 2
        %number = load i64, ptr %number.at
        %stop = call i64 %function(ptr %state, i64 %number)
        %has.requests = icmp eq i64 %stop, {Stop.REQUESTS:d}
        br i1 %has.requests, label %requests, label %next
    spent:
        ret i64 {Stop.BUDGET:d}
    requests:
        ret i64 {Stop.REQUESTS:d}
    untranslated:
        ret i64 {Stop.UNTRANSLATED:d}
    }}"""


@functools.cache
def dispatcher() -> tuple[Library, int]:
    """The library, which must be kept, and the address of `Stop run(CoreState *)` in it."""
    library = cached_library("dispatcher", _dispatcher_ir)
    return library, library.address("run")
