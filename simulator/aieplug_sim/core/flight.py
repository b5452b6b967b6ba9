"""What is still in the pipeline between two bundles.

The shape of it is fixed when translating, and is part of a block's identity. Only the values
exist at run time. `due` counts bundles: 0 is the one being translated, or the next.
"""

import json
from dataclasses import dataclass, field, fields
from typing import Any

from ..jit.cache import digest
from ..jit.vector import Value

# A list of [kind, fields, {value's name: words}], which JSON can hold.
Flight = list[Any]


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
    kind: str  # "branch", "call" or "return"


@dataclass(kw_only=True)
class Running(Pending):
    """An instruction that has yet to execute, when it is `due`, or to get its reply."""

    text: str
    stage: int = 1
    request: int | None = None
    # Enough to decode it again and to name it in an error; no part of its identity.
    source: tuple[int, str, int]  # address, the bundle's bytes in hex, and its place in them


_KINDS = {kind.__name__: kind for kind in (Write, Store, Jump, Running)}


def describe(pending: Pending) -> list[Any]:
    shape = {each.name: getattr(pending, each.name) for each in fields(pending)}
    words = {name: -(-value.type.bits // 32) for name, value in sorted(shape.pop("values").items())}
    return [type(pending).__name__, shape, words]


def rebuild(description: list[Any]) -> Pending:
    kind, shape, _ = description
    return _KINDS[kind](**shape)


def identity(description: list[Any]) -> str:
    kind, shape, words = description
    return json.dumps([kind, {**shape, "source": None}, words])


def flight_id(flight: Flight) -> int:
    return int.from_bytes(digest("".join(map(identity, flight)).encode())[:7], "little")
