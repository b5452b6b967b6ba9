"""What is still in the pipeline between two bundles.

The shape of it is fixed when translating, and is part of a block's identity. Only the values
exist at run time. `due` counts bundles: 0 is the one being translated, or the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from aieplug.cache import digest
from aieplug_sim.core.layout import Place, latch_places
from aieplug_sim.jit import Value

JumpKind = Literal["branch", "call", "return"]


@dataclass(kw_only=True)
class Pending:
    due: int
    values: dict[str, Value] = field(default_factory=dict)


@dataclass(kw_only=True)
class Write(Pending):
    register: str
    bypass: str | None = None
    sticky: bool = False  # the value's bits are added to the register's


@dataclass(kw_only=True)
class Store(Pending):
    bits: int


@dataclass(kw_only=True)
class Jump(Pending):
    target: int | None  # None if it is among the values
    kind: JumpKind


Effect = Write | Store | Jump


@dataclass(kw_only=True)
class Running(Pending):
    """An instruction that has yet to execute, when it is `due`, or to get its reply."""

    text: str
    stage: int = 1
    request: int | None = None
    # Enough to decode it again and to name it in an error; no part of its identity.
    address: int = field(repr=False)
    encoded: bytes = field(repr=False)  # its bundle
    index: int = field(repr=False)  # its place in the bundle


class Suspended(NamedTuple):
    """A pending item between two blocks, when its values wait in latches."""

    item: Pending  # without its values
    words: dict[str, int]  # the size of each

    @classmethod
    def of(cls, item: Pending) -> "Suspended":
        words = {name: -(-item.values[name].type.bits // 32) for name in sorted(item.values)}
        return cls(replace(item, values={}), words)


class Flight(NamedTuple):
    id: int
    items: Sequence[Suspended]

    @classmethod
    def of(cls, items: Sequence[Suspended]) -> "Flight":
        return cls(int.from_bytes(digest(repr(items).encode())[:7], "little"), items)

    def latches(self) -> list[Place]:
        """The home of each value, item after item."""
        return latch_places([words for each in self.items for words in each.words.values()])


EMPTY = Flight.of([])
