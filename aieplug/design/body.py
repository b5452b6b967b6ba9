"""What a worker's body can do. The body is called once, and each thing it does is noted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from aieplug.design.linking import Library, ObjectFile
from aieplug.design.linking.sources import Source, object_of
from aieplug.design.patterns import Shape, Shaped, whole
from aieplug.errors import DesignError
from aieplug.formats.streams.parameters import scalar_bits

if TYPE_CHECKING:
    from aieplug.design.fifos import End, Worker


@dataclass(eq=False)
class Variable:
    """A run-time parameter, or, with no `type`, a loop's counter."""

    name: str
    type: str | None = None
    default: int = 0


class Scalar:
    """A number that only the core will know. It can be added to, and multiplied by a constant."""

    def __init__(self, terms: Mapping[Variable, int], constant: int = 0) -> None:
        self.terms, self.constant = {x: n for x, n in terms.items() if n}, constant

    @staticmethod
    def integer(value: Scalar | int, what: str) -> Scalar:
        if not isinstance(value, Scalar):
            return Scalar({}, whole(value, what, -(1 << 31), (1 << 32) - 1))
        for variable in value.terms:
            if "float" in (variable.type or ""):
                raise DesignError(f"{what} must be an integer, and {variable.name!r} is not")
        return value

    @property
    def type(self) -> str:
        """A parameter's own. Counters and sums are 32-bit integers."""
        if not self.constant and list(self.terms.values()) == [1]:
            return next(iter(self.terms)).type or "int32"
        return "int32"

    def __add__(self, other: Scalar | int) -> Scalar:
        a, b = (Scalar.integer(each, "a term of a sum") for each in (self, other))
        terms = {x: a.terms.get(x, 0) + b.terms.get(x, 0) for x in (*a.terms, *b.terms)}
        return Scalar(terms, a.constant + b.constant)

    def __mul__(self, factor: int) -> Scalar:
        factor = whole(factor, "a factor in a worker's body", None)
        terms = Scalar.integer(self, "a factor").terms
        return Scalar({x: n * factor for x, n in terms.items()}, self.constant * factor)

    def __neg__(self) -> Scalar:
        return self * -1

    def __sub__(self, other: Scalar | int) -> Scalar:
        return self + -other

    def __rsub__(self, other: int) -> Scalar:
        return -self + other

    def __repr__(self) -> str:
        return f"<a run-time value of {', '.join(x.name for x in self.terms)}>"

    def _unknown(self, *_: object) -> bool:
        raise DesignError(f"Python cannot test {self}: pass it to a kernel, or to loop()")

    __radd__, __rmul__ = __add__, __mul__
    __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __index__ = _unknown


class Buffer(Shaped):
    """Memory of a worker's own, which keeps its content from run to run. It starts as zeros."""

    def __init__(
        self,
        shape: Shape,
        dtype: DTypeLike,
        initial: ArrayLike | None = None,
        *,
        name: str = "buffer",
    ) -> None:
        super().__init__(name, shape, dtype)
        try:
            self.initial = np.broadcast_to(
                np.array(0 if initial is None else initial, self.dtype), self.shape
            )
        except (ValueError, TypeError, OverflowError) as error:
            raise DesignError(f"{name!r} cannot start with those values: {error}") from None

    def at(self, offset: Scalar | int) -> Pointer:
        return Pointer(self, self).at(offset)


@dataclass(frozen=True, eq=False)
class Pointer:
    """Into a buffer, or into an item of a FIFO."""

    base: Buffer | End
    holder: Shaped
    serial: int = 0  # of an item, among those of its end; in a call, its place in the window
    era: int = 0
    offset: Scalar = field(default_factory=lambda: Scalar({}))  # bytes

    def at(self, offset: Scalar | int) -> Pointer:
        """So many elements further on."""
        moved = self.offset + Scalar.integer(offset, "an offset") * self.holder.dtype.itemsize
        if not moved.terms and not 0 <= moved.constant < self.holder.nbytes:
            raise DesignError(f"offset {offset} is outside {self.holder.name!r}")
        return replace(self, offset=moved)


class Acquire(NamedTuple):
    end: End
    items: int  # to hold in all


class Release(NamedTuple):
    end: End
    items: int


class Call(NamedTuple):
    kernel: Kernel
    arguments: tuple[Pointer | Scalar, ...]


class Loop(NamedTuple):
    counter: Variable
    turns: Scalar
    steps: list[Step]


class Event(NamedTuple):
    number: int


class FlushLog(NamedTuple):
    pass


Step = Acquire | Release | Call | Loop | Event | FlushLog


def walk(steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Step, int]]:
    """Every step, and how often a run takes it. A loop of unknown length counts once."""
    for step in steps:
        yield step, times
        if isinstance(step, Loop):
            yield from walk(step.steps, times * (1 if step.turns.terms else step.turns.constant))


def overhung(steps: Sequence[Step]) -> set[Buffer | End]:
    """What needs a margin at each end, so that a stray store cannot undo a neighbour's write."""
    calls = (step for step, _ in walk(steps) if isinstance(step, Call) and step.kernel.overhangs)
    return {each.base for call in calls for each in call.arguments if isinstance(each, Pointer)}


class Recorder:
    def __init__(self, owner: Worker, isa: str) -> None:
        self.owner, self.isa = owner, isa
        self.steps: list[Step] = []
        self.loops: list[Loop] = []
        self.released: dict[End, int] = {}
        # A loop that releases items moves the window by an amount that serials do not follow.
        self.era = 0
        self._stale: dict[End, list[range]] = {}
        self._oldest_used: list[dict[End, int]] = []

    def add(self, step: Step) -> None:
        if isinstance(step, Acquire | Release | FlushLog) and any(
            x.turns.terms for x in self.loops
        ):
            raise DesignError(
                "a loop whose length is a run-time value cannot acquire, release or flush, since "
                "the host's transfers are fixed. Put that loop between an acquire and its release"
            )
        (self.loops[-1].steps if self.loops else self.steps).append(step)

    def open(self, loop: Loop) -> int:
        self.add(loop)
        self.loops.append(loop)
        self._oldest_used.append({})
        self.era += 1
        return self.era

    def close(self, first_era: int) -> None:
        loop, used = self.loops.pop(), self._oldest_used.pop()
        for end in {step.end for step, _ in walk(loop.steps) if isinstance(step, Release)}:
            if used.get(end, first_era) < first_era:
                raise _released(end)
            self._stale.setdefault(end, []).append(range(first_era))

    def known(self, value: Scalar) -> Scalar:
        counters = [loop.counter for loop in self.loops]
        if any(not each.type and each not in counters for each in value.terms):
            raise DesignError("a loop's counter is used outside its loop")
        return value

    def argument(self, value: object) -> Pointer | Scalar:
        if isinstance(value, Buffer):
            return Pointer(value, value)
        if isinstance(value, Pointer):
            self.known(value.offset)
            return value if isinstance(value.base, Buffer) else self._item(value, value.base)
        if isinstance(value, Scalar):
            return self.known(value)
        if isinstance(value, int | float | np.generic):
            plain = "int32" if isinstance(value, int) and value < 0 else "uint32"
            kind = value.dtype.name if isinstance(value, np.generic) else plain
            kind = "float32" if isinstance(value, float) else {"int64": "int32"}.get(kind, kind)
            return Scalar({}, scalar_bits(value, kind, "a kernel's argument"))
        raise DesignError(
            "a kernel takes acquired items, Buffers, parameters, loop counters and numbers, "
            f"not a {type(value).__name__}"
        )

    def _item(self, item: Pointer, end: End) -> Pointer:
        if end.owner is not self.owner:
            raise DesignError(f"an item of {end.fifo.name!r} belongs to another worker")
        place = item.serial - self.released.get(end, 0)
        if place < 0 or any(item.era in eras for eras in self._stale.get(end, ())):
            raise _released(end)
        for used in self._oldest_used:
            used[end] = min(used.get(end, item.era), item.era)
        return replace(item, serial=place)


def _released(end: End) -> DesignError:
    return DesignError(f"an item of {end.fifo.name!r} is used after its release: acquire it again")


RECORDER: ContextVar[Recorder] = ContextVar("recorder")


def recorder(what: str) -> Recorder:
    if found := RECORDER.get(None):
        return found
    raise DesignError(f"{what} belongs in the body of a worker")


def record(
    owner: Worker, isa: str, body: Callable[..., object], arguments: Sequence[object]
) -> list[Step]:
    notes = Recorder(owner, isa)
    token = RECORDER.set(notes)
    try:
        body(*arguments)
    finally:
        RECORDER.reset(token)
    if notes.loops:
        raise DesignError("a body cannot leave loop() by break or return")
    return notes.steps


def loop(turns: Scalar | int) -> Iterator[Scalar]:
    """`for i in loop(n)` is a loop on the core. Python's own loops are unrolled."""
    notes = recorder("loop()")
    if not isinstance(turns, Scalar):
        turns = whole(turns, "the length of a loop", 0, (1 << 31) - 1)
    count = notes.known(Scalar.integer(turns, "the length of a loop"))
    if count.terms or count.constant > 0:
        step = Loop(Variable("a loop's counter"), count, [])
        era = notes.open(step)
        yield Scalar({step.counter: 1})
        if notes.loops[-1] is not step:
            raise DesignError("a body cannot leave loop() by break or return")
        notes.close(era)


def event(number: int) -> None:
    """A profile's intervals run from event 0 to event 1."""
    recorder("event()").add(Event(whole(number, "an event's number", 0, 1)))


def flush_log() -> None:
    """Send the log so far, and empty it. The end of the body does so too."""
    recorder("flush_log()").add(FlushLog())


class Kernel:
    """A function that workers call, by its symbol, and the code that it needs.

    Code is assembly text, a compiled object as bytes, or the path of either. `library`
    supplies what that leaves undefined. Code that `overhangs` may load a vector beyond either end
    of an array, and store it back, so the arrays that it is given get that much room.
    """

    def __init__(
        self, symbol: str, *code: Source, library: Library | None = None, overhangs: bool = False
    ) -> None:
        self.symbol, self._code = symbol, code
        self.library, self.overhangs = library, overhangs
        self._objects: dict[str, list[ObjectFile]] = {}

    def objects(self, isa: str) -> list[ObjectFile]:
        if isa not in self._objects:
            self._objects[isa] = [object_of(each, isa, self.symbol) for each in self._code]
        return self._objects[isa]

    def __call__(self, *arguments: Any) -> None:
        notes = recorder(f"a call of {self.symbol!r}")
        notes.add(Call(self, tuple(map(notes.argument, arguments))))
