"""What CDOs and instruction streams ask of the array, whatever their encoding.

An address is `column << 25 | row << 20 | offset`, with the column as the file gives it.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Write:
    address: int
    value: int


@dataclass(frozen=True, slots=True)
class BlockWrite:
    address: int
    data: bytes


@dataclass(frozen=True, slots=True)
class MaskWrite:
    address: int
    mask: int
    value: int


@dataclass(frozen=True, slots=True)
class MaskPoll:
    """Wait until the register's masked bits equal `value`."""

    address: int
    mask: int
    value: int


@dataclass(frozen=True, slots=True)
class WaitTokens:
    """Wait for a completion token from one channel of each tile in a rectangle."""

    column: int
    row: int
    to_stream: bool  # MM2S; otherwise S2MM
    channel: int
    columns: int = 1
    rows: int = 1


@dataclass(frozen=True, slots=True)
class PatchAddress:
    """Point the shim descriptor whose address word is at `address` into a host buffer."""

    address: int
    buffer: int
    offset: int


Command = Write | BlockWrite | MaskWrite | MaskPoll | WaitTokens | PatchAddress
