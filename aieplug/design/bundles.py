"""Writes the scalar code that drives a kernel, for AIE2 and AIE2P alike.

A bundle holds one instruction. As in Peano's code, a lock request keeps its distance from loads,
stores and other requests, and jump targets are aligned to 16 bytes.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from aieplug.arch.isa import load_isa
from aieplug.design.linking import CONVENTIONS
from aieplug.design.memory import rounded

SCRATCH = "r24"  # no argument, and not saved
_LOCK_DISTANCE = 4
# A kernel may end with a byte store, which writes six cycles later than a word's.
_RETURN_TO_LOCK = _LOCK_DISTANCE + 6
_LOAD_LATENCY, _MULTIPLY_LATENCY = 7, 2
_SHORT_CONSTANTS = range(-512, 512)


class Bundles:
    """Instructions in order, with the no-ops that they need between them."""

    def __init__(self, isa: str) -> None:
        self.lines: list[str] = []
        self.convention = CONVENTIONS[isa]
        self._delay_slots, self._now = load_isa(isa).branch_delay, 0
        self._ready: dict[str, int] = {}  # registers, "lock" and "memory"
        self._labels = 0

    def add(self, text: str, *needs: str, result: str = "", latency: int = 1) -> None:
        self._wait(max(self._ready.get(each, 0) for each in (*needs, result)))
        self.lines.append(text)
        if result:
            self._ready[result] = self._now + latency
        self._now += 1

    def compute(self, mnemonic: str, result: str, *sources: str) -> None:
        latency = _MULTIPLY_LATENCY if mnemonic == "mul" else 1
        text = f"{mnemonic} {', '.join((result, *sources))}"
        self.add(text, *sources, result=result, latency=latency)

    def constant(self, result: str, value: int | str) -> None:
        """A number, or a symbol's value."""
        if isinstance(value, int):
            value = (value + (1 << 31)) % (1 << 32) - (1 << 31)
        short = isinstance(value, int) and value in _SHORT_CONSTANTS and result[0] == "r"
        self.compute("mova" if short else "movxm", result, f"#{value}")

    def load(self, result: str, address: str) -> None:
        self.add(f"lda {result}, {address}", "memory", result=result, latency=_LOAD_LATENCY)
        self._hold("lock", _LOCK_DISTANCE)

    def store(self, source: str, address: str) -> None:
        self.add(f"st {source}, {address}", "memory", source)
        self._hold("lock", _LOCK_DISTANCE)

    def acquire(self, lock: int, count: int = 1) -> None:
        self._request("acq", lock, -count)

    def release(self, lock: int, count: int = 1) -> None:
        self._request("rel", lock, count)

    def open_frame(self, size: int) -> None:
        """Room on the stack for the arguments that registers do not hold."""
        if size:
            size = rounded(size, self.convention.stack_alignment)
            self.add(f"{self.convention.stack_adder} [sp], #{size}")

    def new_label(self) -> str:
        self._labels += 1
        return f".L{self._labels}"

    def label(self, name: str) -> None:
        self._settle(0)
        self.lines += [".p2align 4", f"{name}:"]

    def jump(self, text: str, *needs: str, last: str = "nop") -> None:
        """`last` takes the last delay slot."""
        self._settle(1 + self._delay_slots)
        self.add(text, *needs)
        self._wait(self._now + self._delay_slots - 1)
        self.add(last)

    def call(self, symbol: str, last: str = "nop") -> None:
        self.jump(f"jl #{symbol}", last=last)
        self._hold("lock", _RETURN_TO_LOCK)

    @contextmanager
    def unless_zero(self, register: str) -> Iterator[None]:
        after = self.new_label()
        self.jump(f"jz {register}, #{after}", register)
        yield
        self.label(after)

    def _request(self, mnemonic: str, lock: int, value: int) -> None:
        self.constant(SCRATCH, value)
        self.add(f"{mnemonic} #{lock}, {SCRATCH}", "lock", SCRATCH)
        self._hold("lock", _LOCK_DISTANCE)
        self._hold("memory", _LOCK_DISTANCE)

    def _hold(self, what: str, distance: int) -> None:
        self._ready[what] = max(self._ready.get(what, 0), self._now - 1 + distance)

    def _settle(self, ahead: int) -> None:
        """Wait until all will be ready so many cycles from now."""
        self._wait(max(self._ready.values(), default=0) - ahead)

    def _wait(self, cycle: int) -> None:
        self.lines += ["nop"] * (cycle - self._now)
        self._now = max(self._now, cycle)
