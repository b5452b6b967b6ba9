"""Writes a worker's body as assembly."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from aieplug.design.body import (
    Acquire,
    Buffer,
    Call,
    Event,
    FlushLog,
    Loop,
    Pointer,
    Release,
    Scalar,
    Step,
    Variable,
    walk,
)
from aieplug.design.bundles import SCRATCH, Bundles
from aieplug.design.fifos import End, Worker
from aieplug.design.linking import convention
from aieplug.errors import DesignError
from aieplug.log.layout import START_FUNCTION, STOP_FUNCTION

LOG, LOG_HEADER = "__log", "__log_packet_header"
LOG_UNIT = 32  # bytes that one turn of the sending loop moves
GATE_OPEN = 2  # a worker takes one from its gate when it starts, and one when it has finished

# Registers that carry no argument and are not saved.
_VALUE, _A, _B, _TEST, _IS_LAST, _ITEM = SCRATCH, "r25", "r26", "r27", "r28", "r29"


class Window(NamedTuple):
    """A FIFO's end as its core sees it. The linker gives `symbol` the first item's address.

    With a depth of two, `symbol`_flip is the exclusive or of the two addresses.
    """

    symbol: str
    depth: int
    stride: int
    taken: int  # locks
    given: int


class Needs(NamedTuple):
    windows: Mapping[End, Window]
    buffers: Mapping[Buffer, str]
    parameters: Mapping[Variable, str]
    gate: int | None
    log: int  # bytes


def write_main(worker: Worker, needs: Needs, isa: str) -> str:
    try:
        return _Writer(worker, needs, isa).text
    except DesignError as error:
        raise DesignError(f"{worker.name} {error}") from None


class _Writer:
    """The address of each FIFO's oldest item, and each loop's counter, has a saved register.

    Those that are used least live in memory, when there are too many.
    """

    def __init__(self, worker: Worker, needs: Needs, isa: str) -> None:
        self._needs = needs
        self._code = code = Bundles(isa)
        self._held: Counter[End] = Counter()
        self._homes: dict[End | Variable, str] = {}
        self._homes.update(needs.parameters.items())
        self._find_homes(worker.steps)

        code.label("main")
        calls = [step for step, _ in walk(worker.steps) if isinstance(step, Call)]
        code.open_frame(max((self._places(call).stack_bytes for call in calls), default=0))
        for end, window in needs.windows.items():
            if window.depth > 1:
                self._assign(end, window.symbol)
        code.label(".Lrun")
        self._pass_gate()
        self._start_log()
        self._steps(worker.steps)
        if held := [f"{n} of {end.fifo.name!r}" for end, n in self._held.items() if n]:
            raise DesignError(f"ends its body holding {', '.join(held)}: release every item")
        self._pass_gate()
        self._send_log()
        code.jump("j #.Lrun")
        words = dict.fromkeys(home for home in self._homes.values() if home.startswith("__"))
        data = [".section .bss", ".p2align 2", *(f"{home}: .zero 4" for home in words)]
        self.text = "\n".join([".globl main", *code.lines, *(data if words else [])])

    def _find_homes(self, steps: Sequence[Step]) -> None:
        uses: Counter[End | int] = Counter()
        levels: dict[Variable, int] = {}  # loops that are nested equally deep share a counter
        for step, times in walk(steps):
            if isinstance(step, Acquire | Release) and self._needs.windows[step.end].depth > 1:
                uses[step.end] += times
            elif isinstance(step, Loop):
                level = levels.setdefault(step.counter, 0)
                levels |= {x.counter: level + 1 for x in step.steps if isinstance(x, Loop)}
                uses[level] += times * max(step.turns.constant, 1)
        saved = [name for name in self._code.convention.callee_saved if name[0] == "r"]
        homes = {
            user: saved[rank] if rank < len(saved) else f"__spilled{rank}"
            for rank, (user, _) in enumerate(uses.most_common())
        }
        self._homes |= {end: home for end, home in homes.items() if isinstance(end, End)}
        self._homes |= {counter: homes[level] for counter, level in levels.items()}

    def _read(self, owner: End | Variable, spare: str) -> str:
        """The register that now holds a value."""
        if not (home := self._homes[owner]).startswith("__"):
            return home
        self._code.constant("p6", home)
        self._code.load(spare, "[p6, #0]")
        return spare

    def _write(self, owner: End | Variable, register: str) -> None:
        """Follows a change to the register that `_read` gave."""
        if (home := self._homes[owner]) != register:
            self._code.constant("p6", home)
            self._code.store(register, "[p6, #0]")

    def _assign(self, owner: End | Variable, value: int | str) -> None:
        register = _ITEM if self._homes[owner].startswith("__") else self._homes[owner]
        self._code.constant(register, value)
        self._write(owner, register)

    def _pass_gate(self) -> None:
        if self._needs.gate is not None:
            self._code.acquire(self._needs.gate)

    def _steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            match step:
                case Acquire(end, items) if items > self._held[end]:
                    self._code.acquire(self._needs.windows[end].taken, items - self._held[end])
                    self._held[end] = items
                case Release(end, items):
                    self._release(end, items)
                case Call():
                    self._call(step)
                case Loop():
                    self._loop(step)
                case Event(number):
                    self._code.add(f"event #{number}")
                case FlushLog():
                    self._send_log()
                    self._start_log()

    def _release(self, end: End, items: int) -> None:
        window = self._needs.windows[end]
        if items > self._held[end]:
            raise DesignError(
                f"releases {items} of {end.fifo.name!r} while it holds {self._held[end]}"
            )
        self._held[end] -= items
        if items % window.depth:
            oldest = self._read(end, _ITEM)
            self._further(oldest, oldest, window, items)
            self._write(end, oldest)
        self._code.release(window.given, items)

    def _further(self, result: str, address: str, window: Window, items: int) -> None:
        """The address so many items further round the ring."""
        code = self._code
        if window.depth == 2:
            code.constant(_A, f"{window.symbol}_flip")
            code.compute("xor", result, address, _A)
            return
        code.constant(_A, f"{window.symbol}+{(window.depth - items) * window.stride}")
        code.compute("ltu", _TEST, address, _A)
        code.constant(_A, items * window.stride)
        code.constant(_B, (items - window.depth) * window.stride)
        code.compute("sel.nez", _A, _A, _B, _TEST)
        code.compute("add", result, address, _A)

    def _add(self, register: str, terms: Mapping[Variable, int]) -> None:
        for variable, factor in terms.items():
            term = self._read(variable, _A)
            if factor != 1:
                self._code.constant(_B, factor)
                self._code.compute("mul", _B, term, _B)
                term = _B
            self._code.compute("add", register, register, term)

    def _scalar(self, register: str, value: Scalar) -> None:
        if list(value.terms.values()) == [1] and not value.constant:
            (variable,) = value.terms
            if (source := self._read(variable, register)) != register:
                self._code.compute("mov", register, source)
        else:
            self._code.constant(register, value.constant)
            self._add(register, value.terms)

    def _pointer(self, register: str, pointer: Pointer) -> None:
        code, base, offset = self._code, pointer.base, pointer.offset
        if isinstance(base, End) and pointer.serial >= self._held[base]:
            raise DesignError(f"uses an item of {base.fifo.name!r} that it no longer holds")
        if isinstance(base, End) and (window := self._needs.windows[base]).depth > 1:
            address = self._read(base, _ITEM)
            if pointer.serial:
                self._further(_ITEM, address, window, pointer.serial)
                address = _ITEM
            if offset.terms or offset.constant:
                self._scalar(_VALUE, offset)
                code.compute("add", _ITEM, address, _VALUE)
                address = _ITEM
        else:
            symbol = self._needs.buffers[base] if isinstance(base, Buffer) else window.symbol
            address = _ITEM if offset.terms else register
            code.constant(address, f"{symbol}{offset.constant:+}")
            self._add(address, offset.terms)
        if address != register:
            code.compute("mov", register, address)

    def _places(self, call: Call) -> convention.Call:
        return self._code.convention.call(
            ["pointer" if isinstance(each, Pointer) else "word" for each in call.arguments]
        )

    def _call(self, call: Call) -> None:
        for (place,), argument in zip(self._places(call).arguments, call.arguments, strict=True):
            register = place if isinstance(place, str) else _ITEM
            if isinstance(argument, Pointer):
                self._pointer(register, argument)
            else:
                self._scalar(register, argument)
            if isinstance(place, int):
                self._code.store(register, f"[sp, #{place}]")
        self._code.call(call.kernel.symbol)

    def _loop(self, loop: Loop) -> None:
        """Turns are written out until one leaves as many items held as it found."""
        code = self._code
        for first in count():
            self._assign(loop.counter, first)
            top, after = code.new_label(), code.new_label()
            if loop.turns.terms:
                self._scalar(_VALUE, loop.turns)
                code.constant(_A, 0)
                code.compute("lt", _TEST, _A, _VALUE)
                code.jump(f"jz {_TEST}, #{after}", _TEST)
            code.label(top)
            before = +self._held
            self._steps(loop.steps)
            if not loop.turns.terms and first + 1 == loop.turns.constant:
                return
            if +self._held == before:
                break
        counter = self._read(loop.counter, _ITEM)
        code.compute("add", counter, counter, "#1")
        self._write(loop.counter, counter)
        self._scalar(_VALUE, loop.turns)
        code.compute("lt", _TEST, counter, _VALUE)
        code.jump(f"jnz {_TEST}, #{top}", _TEST)
        if loop.turns.terms:
            code.label(after)

    def _start_log(self) -> None:
        if self._needs.log:
            self._code.constant("p0", LOG)
            self._code.constant("r0", self._needs.log)
            self._code.call(START_FUNCTION)

    def _send_log(self) -> None:
        """As one packet, through the core's own stream port, so that it takes no DMA channel."""
        if not self._needs.log:
            return
        code, top = self._code, self._code.new_label()
        words = [f"r{number}" for number in range(LOG_UNIT // 4)]
        code.call(STOP_FUNCTION)
        code.constant("p0", LOG)
        code.constant(_VALUE, self._needs.log // LOG_UNIT)
        code.constant(_A, LOG_HEADER)
        code.add(f"mov ms, {_A}", _A)
        code.label(top)
        for word in words:
            code.load(word, "[p0], #4")
        code.compute("add", _VALUE, _VALUE, "#-1")
        code.compute("eqz", _IS_LAST, _VALUE)
        for word in words[:-1]:
            code.add(f"mov ms, {word}", word)
        code.add(f"mov ms, {words[-1]}, {_IS_LAST}", words[-1])
        code.jump(f"jnz {_VALUE}, #{top}", _VALUE)
