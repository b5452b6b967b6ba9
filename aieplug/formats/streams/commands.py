"""What CDOs and instruction streams ask of the array, whatever their encoding.

An address is `column << 25 | row << 20 | offset`, with the column as the file gives it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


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


@dataclass(frozen=True, slots=True)
class Embedded:
    """Control packets that come with a stream, and are not among the arrays of a run."""

    name: str
    data: bytes = field(repr=False)
    patches: tuple[PatchAddress, ...] = ()  # here, an address is a place in `data`


@dataclass(frozen=True, slots=True)
class PatchEmbedded:
    """As `PatchAddress`, for data that comes with the stream."""

    address: int
    embedded: Embedded
    offset: int


@dataclass(frozen=True, slots=True)
class WaitAnyTokens:
    """Wait for so many completion tokens, from any channels of the first columns."""

    count: int
    columns: int


@dataclass(frozen=True, slots=True)
class LoadPdi:
    """Reset the array and configure it afresh, unless this was the last PDI to be loaded."""

    number: int
    configuration: "tuple[Command, ...] | None" = field(default=None, repr=False)  # if known


@dataclass(frozen=True, slots=True)
class Unmodelled:
    """An operation that a board can carry out, but whose effect is not described here."""

    what: str


# Those with an `address` in the array.
Access = Write | BlockWrite | MaskWrite | MaskPoll | PatchAddress | PatchEmbedded
Command = Access | WaitTokens | WaitAnyTokens | LoadPdi | Unmodelled


def with_configurations(commands: Iterable[Command]) -> Iterator[Command]:
    """The commands, with those of each PDI following the first command that loads it."""
    seen = set()
    for command in commands:
        yield command
        if isinstance(command, LoadPdi) and command.number not in seen:
            seen.add(command.number)
            yield from command.configuration or ()
