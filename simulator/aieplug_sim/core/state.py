"""A core's state, laid out for the translated code and the fabric that share it."""

import ctypes
import zlib
from ctypes import c_int64, c_uint8, c_uint16, c_uint64
from enum import IntEnum

MAX_REQUESTS = 6  # one for each slot of a bundle
ALIGNMENT = 64  # of the whole, as the host's widest vectors want
LATCH_BYTES = 48 << 10
REGISTER_BYTES = 8192
CALL_DEPTH = 64  # that the checks follow
PAGE_BITS = 16
ADDRESS_PAGES = 16  # that a pointer can name
WARNING_SLOTS = 1 << 14
PAGES = 4  # of 64 KB: south, west, north and own. Silicon ignores the address bits above.


class Stop(IntEnum):
    """Why translated code returned."""

    BUDGET = 0  # `bundles` reached `limit`
    REQUESTS = 1  # the last bundle left requests; serve them all before running on
    UNTRANSLATED = 2  # call `Core.translate`, then run on


class Service(IntEnum):
    """What a core asks of the fabric."""

    ACQUIRE = 0  # first: lock id, 0 to 63; second: signed value
    RELEASE = 1  # as ACQUIRE
    STREAM_GET = 2  # reply: word | tlast << 32 | 1 << 33
    STREAM_TRY_GET = 3  # as STREAM_GET, but replies 0 rather than wait
    STREAM_PUT = 4  # first: word; second: tlast; reply: 1
    STREAM_TRY_PUT = 5  # as STREAM_PUT, but replies 0 rather than wait
    CASCADE_GET = 6  # fills data, unless first is set
    CASCADE_PUT = 7  # sends data
    READ_REGISTER = 8  # first: address on the processor bus; reply: word
    WRITE_REGISTER = 9  # first: address on the processor bus; second: word
    EVENT = 10  # first: which instruction event
    DONE = 11
    READ_TIMER = 12  # reply: the core module's 64-bit timer


class Request(ctypes.Structure):
    _fields_ = (
        ("service", c_int64),
        ("first", c_int64),
        ("second", c_int64),
        ("reply", c_int64),
        ("data", c_uint8 * 64),
    )


def warning_slot(text: str) -> int:
    return zlib.crc32(text.encode()) % WARNING_SLOTS


class CheckState(ctypes.Structure):
    """What `checks` keeps. A shadow is 64 bits that say whether a value is in doubt."""

    _fields_ = (
        ("findings", c_int64),  # address of the table that all cores share
        ("tile", c_uint64),  # as a finding names it
        ("missing_pages", c_uint64),  # a bit for each
        ("load_pages", c_int64 * ADDRESS_PAGES),  # the shadows of memory, one for each word
        ("store_pages", c_int64 * ADDRESS_PAGES),
        ("stack_base", c_uint64),
        ("stack_top", c_uint64),
        ("shadows", c_uint8 * REGISTER_BYTES),  # of registers
        ("modes", c_uint8 * 32),
        ("depth", c_int64),
        ("calls", c_uint8 * (32 * CALL_DEPTH)),  # the modes at each call that has yet to return
    )


_INTEGERS = [f"int{a}xint{b}" for a in (4, 8, 16, 32) for b in (4, 8, 16, 32)]
MAC_TYPES = (*_INTEGERS, "bfloat16xbfloat16", "bfp16xbfp16")


class MeterState(ctypes.Structure):
    """What `meter` keeps."""

    _fields_ = (
        ("cursor", c_int64),  # where the log's next entry goes
        ("first_bundle", c_int64),  # of the log
        ("steps", c_int64),  # address of the counters of bundles
        ("loaded", c_int64),  # bytes
        ("stored", c_int64),
        ("macs", c_int64 * len(MAC_TYPES)),
    )


class CoreState(ctypes.Structure):
    _fields_ = (
        # These two come first, so that they share the structure's alignment.
        ("registers", c_uint8 * REGISTER_BYTES),
        ("latches", c_uint8 * LATCH_BYTES),
        ("run", c_int64),  # address of `Stop run(CoreState *)`
        ("bundles", c_int64),  # executed since the core was made
        ("limit", c_int64),  # checked at backward branches, so it may be overshot
        ("pc", c_int64),  # the next bundle
        ("flight", c_int64),  # identifies the instructions still in the pipeline
        ("variant", c_int64),  # identifies the modes that the usual translation was not made for
        ("entries", c_int64),  # address of the program's table of translated code
        ("request_pc", c_int64),  # the bundle that made the requests
        ("request_count", c_int64),
        ("requests", Request * MAX_REQUESTS),
        ("load_pages", c_int64 * PAGES),
        ("store_pages", c_int64 * PAGES),
        ("meter", MeterState),
        ("warned", c_uint16 * WARNING_SLOTS),  # by a text's hash: its bundle's address, plus one
        ("checks", CheckState),
    )


def check_offset(name: str) -> int:
    """Where a field of `CheckState` lies in `CoreState`."""
    return int(CoreState.checks.offset + getattr(CheckState, name).offset)


def meter_offset(name: str) -> int:
    return int(CoreState.meter.offset + getattr(MeterState, name).offset)


def request_offset(index: int, name: str) -> int:
    request = CoreState.requests.offset + index * ctypes.sizeof(Request)
    return int(request + getattr(Request, name).offset)
