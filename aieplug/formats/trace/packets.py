"""What a trace unit sends: packets of eight words, whose payload is a series of frames.

The packet's shape and the modes are from AMD's AM020 and AM025. Event-time frames are facts from
mlir-aie (`python/utils/trace`), and the event-PC frame from xdna-emu's notes on its captures.
Recorded traces show the rest: a word holds whole frames, first in its top byte, with fillers
where the next would not fit; only a start frame takes two words.
"""

from collections.abc import Mapping
from enum import IntEnum

from aieplug.arch.encoding import Pattern

PACKET_WORDS = 8  # a header (`registers.PACKET_HEADER`, with the device's column), then payload
SLOTS = 8  # events that a unit watches
FILLER_WORD = 0xFEFEFEFE
SYNC_CYCLES = 1 << 18  # the range of the longest quiet field


class Mode(IntEnum):
    EVENT_TIME = 0
    EVENT_PC = 1
    EXECUTION = 2


class Frame:
    """A frame's bits, most significant first.

    s  the one slot that fired       e  a bit for each slot that fired
    q  quiet cycles before it        n  further occurrences of the previous frame
    p  program counter               m  mode
    o  an overrun came before        t  the unit's timer
    """

    def __init__(self, bits: str) -> None:
        self.size = len(bits) // 8
        self.pattern = Pattern(bits)

    def encode(self, **fields: int) -> bytes:
        word = self.pattern.value
        for letter, value in fields.items():
            word |= self.pattern.field(letter).deposit(value)
        return word.to_bytes(self.size, "big")


# Each series is in order of size.
SINGLES = Frame("0sssqqqq"), Frame("100sss" + "q" * 10), Frame("101sss" + "q" * 18)
MULTIPLES = (
    Frame("1100eeeeeeeeqqqq"),
    Frame("110100eeeeeeee" + "q" * 10),
    Frame("110101eeeeeeee" + "q" * 18),
)
REPEATS = Frame("1110nnnn"), Frame("110110" + "n" * 10)
EVENT_PC = Frame("110001eeeeeeee----" + "p" * 14)
START = Frame("11110omm" + "t" * 56)
STOP = Frame("110111--------" + "q" * 18)
FILLER = Frame("11111110")
SYNC = Frame("11111111")  # `SYNC_CYCLES` went by with no event

_COMMON = (*REPEATS, START, STOP, FILLER, SYNC)
FRAMES: Mapping[Mode, tuple[Frame, ...]] = {
    Mode.EVENT_TIME: (*SINGLES, *MULTIPLES, *_COMMON),
    Mode.EVENT_PC: (EVENT_PC, *_COMMON),
}
