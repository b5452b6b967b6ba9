"""Finds the translated code for a core's next bundle, without leaving native code."""

import ctypes
import functools

from aieplug_sim.jit.engine import Library, cached_library

from .state import CoreState, Stop

_SPREAD = 0x9E37_79B9
_SLOT_WORDS = 3  # key, function, and the entry's number in that function


def entry_key(pc: int, flight: int, variant: int) -> int:
    return (flight + pc * _SPREAD) ^ variant


class EntryTable:
    """An open-addressed hash table. Its first word is the mask of a slot's index."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[int, int]] = {}
        self._allocate(1024)

    @property
    def address(self) -> int:
        return ctypes.addressof(self._words)

    def add(self, keys: list[int], function: int) -> None:
        """A function's entries, in the order of their numbers."""
        while len(self._entries) + len(keys) > self._words[0] // 3:
            self._allocate(4 * (self._words[0] + 1))
        for number, key in enumerate(keys):
            if key not in self._entries:
                self._entries[key] = function, number
                self._insert(key)

    def _allocate(self, slots: int) -> None:
        self._words = (ctypes.c_int64 * (1 + _SLOT_WORDS * slots))(slots - 1)
        for key in self._entries:
            self._insert(key)

    def _insert(self, key: int) -> None:
        words, index = self._words, key >> 8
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
        %home = lshr i64 %key, 8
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
def dispatcher() -> Library:
    return cached_library("dispatcher", _dispatcher_ir)
