"""Records: annotated classes laid out in memory, which Python and compiled code both use.

    @record
    class Node(Record):
        weight: int                         # ints, bools and IntEnums take 64 bits
        bounds: Box                         # another record, in place
        next: Ref["Node | None"]            # the address of one
        counts: Annotated[Array[int], 4]
        data: Annotated[Array[Byte], 64]

A reference does not keep its target alive: whoever makes a record must hold on to it.
"""

import ctypes
import functools
import inspect
import mmap
import typing
from collections.abc import Iterator
from typing import Annotated, Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Large = TypeVar("Large", bound="Record")
R = TypeVar("R", bound="type[Record]")

Ref: TypeAlias = Annotated[T, "reference"]
Byte: TypeAlias = Annotated[int, "byte"]
Word: TypeAlias = Annotated[int, "word"]  # 32 bits; both are unsigned


class Array(Protocol[T]):
    """Compiled code does not check indices."""

    def __getitem__(self, index: int) -> T: ...
    def __setitem__(self, index: int, value: T) -> None: ...
    def __iter__(self) -> Iterator[T]: ...


class Record(ctypes.Structure):
    """Two records are equal when they are the same memory."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and ctypes.addressof(self) == ctypes.addressof(other)

    def __hash__(self) -> int:
        return ctypes.addressof(self)


def zeroed_pages(size: int) -> mmap.mmap:
    """Private ones: shared pages are slower to touch, and a forked process would share them."""
    return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)


def lazily_zeroed(kind: type[Large]) -> Large:
    """A large record, whose pages cost nothing until they are touched."""
    return kind.from_buffer(zeroed_pages(ctypes.sizeof(kind)))


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, ctypes.Structure)


def value_type(hint: Any) -> Any:
    """The record class that a hint names, with or without `| None`; for anything else, `int`."""
    return next((kind for kind in (hint, *typing.get_args(hint)) if is_record(kind)), int)


@functools.cache
def field_types(owner: type) -> dict[str, Any]:
    """Its own and its bases', as ctypes stores them."""
    return dict(field for base in owner.__mro__ for field in vars(base).get("_fields_", ()))


@functools.cache
def reference_type(owner: type, name: str) -> Any:
    return value_type(typing.get_type_hints(owner)[name])


def reference_field(name: str) -> str:
    """The field that holds a reference's address."""
    return f"_{name}_address"


def _reference(owner: type, name: str) -> property:
    field = reference_field(name)

    def read(self: Record) -> Any:
        address = getattr(self, field)
        return reference_type(owner, name).from_address(address) if address else None

    def write(self: Record, target: ctypes.Structure | None) -> None:
        setattr(self, field, 0 if target is None else ctypes.addressof(target))

    return property(read, write)


def _storage(hint: Any) -> Any:
    if hint in (Byte, Word):
        return ctypes.c_uint8 if hint == Byte else ctypes.c_uint32
    if typing.get_origin(hint) is Annotated:
        array, length = typing.get_args(hint)
        return _storage(typing.get_args(array)[0]) * length
    return hint if is_record(hint) else ctypes.c_int64


def record(cls: R) -> R:
    """Lay out a class's annotated fields, after those of its base."""
    fields = []
    for name, hint in inspect.get_annotations(cls).items():
        if "reference" in getattr(hint, "__metadata__", ()):
            fields.append((reference_field(name), ctypes.c_int64))
            setattr(cls, name, _reference(cls, name))
        else:
            fields.append((name, _storage(hint)))
    cls._fields_ = fields
    return cls
