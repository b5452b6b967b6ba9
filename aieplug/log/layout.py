"""The log buffer's format, in little-endian 32-bit words. printf.h has the same numbers.

A buffer is a header and then records. A record is a head, and then its arguments' raw words.
"""

from typing import NamedTuple

VERSION = 1
VERSION_BITS = 8
MAGIC = 0xA1E10600 | VERSION


class Header(NamedTuple):
    magic: int
    core_id: int  # the CORE_ID register: physical column << 16 | row
    sequence: int  # how many buffers this core had started before
    capacity: int  # words of room after the header
    used: int  # words of records
    dropped: int  # records that found no room; after the first, none is written


HEADER_WORDS = len(Header._fields)

# A head is MARK | argument words << COUNT_SHIFT | the format string's address.
MARK, MARK_MASK = 0x60000000, 0xE0000000
COUNT_SHIFT, MAX_ARGUMENT_WORDS = 24, 31
ADDRESS_MASK = (1 << COUNT_SHIFT) - 1

# The C names that printf.h defines, then the two that it leaves to the compiler or the linker.
START_FUNCTION = "aieplug_log_start"  # void (void *buffer, uint32_t bytes)
STOP_FUNCTION = "aieplug_log_stop"  # void (void)
APPEND_FUNCTION = "aieplug_log_append"  # void (const uint32_t *record, uint32_t argument_words)
STATE_VARIABLE = "aieplug_log_state"  # the open buffer's address or 0, and the next sequence number
CORE_ID_FUNCTION = "aieplug_core_id"  # uint32_t (void)
CYCLES_FUNCTION = "aieplug_cycles"  # uint64_t (void)


def record_head(address: int, argument_words: int) -> int:
    return MARK | argument_words << COUNT_SHIFT | address


def split_head(head: int) -> tuple[int, int]:
    """The format string's address, and the number of argument words."""
    return head & ADDRESS_MASK, head >> COUNT_SHIFT & MAX_ARGUMENT_WORDS
