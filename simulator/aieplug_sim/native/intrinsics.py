"""Raw memory and calls. The compiler replaces each of these; the bodies say what it must do."""

import ctypes
from typing import Any


def address_of(place: Any) -> int:
    """Where a record or an array is."""
    return ctypes.addressof(place)


def size_of(place: Any) -> int:
    return ctypes.sizeof(place)


def lowest_bit(value: int) -> int:
    """Its position. The value is not zero."""
    return (value & -value).bit_length() - 1


def count_bits(value: int) -> int:
    """Those that are set. The value is not negative."""
    return value.bit_count()


def load_word(address: int) -> int:
    """32 bits, unsigned, at any alignment."""
    return ctypes.c_uint32.from_address(address).value


def store_word(address: int, value: int) -> None:
    ctypes.c_uint32.from_address(address).value = value


def copy_bytes(target: int, source: int, count: int) -> None:
    """The two may overlap."""
    ctypes.memmove(target, source, count)


def zero_bytes(target: int, count: int) -> None:
    ctypes.memset(target, 0, count)


def call_pointer(function: int, argument: int) -> int:
    """Call `int32_t function(void *)`."""
    return int(ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(function)(argument))
