"""What the run loop asks of Python."""

from enum import IntEnum, auto


class Need(IntEnum):
    """Why the run loop returned. Of two that arise in one step, the later here is reported."""

    NOTHING = 0
    HOST = auto()  # the script has ended, or has come to a step that is Python's
    STUCK = auto()  # no actor can run
    BREATH = auto()  # `work` has run out, or the event log is full
    EQUIPMENT = auto()  # `unequipped` is set

    # These concern the tile at `Fabric.column` and `row`.
    TILE = auto()  # must be made
    CHANNEL = auto()  # must be made; `detail` is its index
    EFFECT = auto()  # of the write just made; `detail` is the offset
    BAD_READ = auto()  # likewise
    BAD_PATCH = auto()  # likewise
    NO_CHANNEL = auto()  # `detail` is the number that a command waits for

    # These concern `Fabric.asker`.
    ROUTE = auto()
    TOKEN_ROUTE = auto()
    PROGRAM = auto()  # its program memory has been written
    TRANSLATION = auto()
    LATE_TASK = auto()  # which had to wait for room in the queue
    LOST_TASK = auto()
    NO_DMA = auto()
    BAD_ADDRESS = auto()  # `detail` is the word
    BAD_LOCK = auto()  # `detail` is the lock
    BUS_DISABLED = auto()
    OFF_THE_BUS = auto()  # `detail` is the address
    BAD_PARITY = auto()  # `detail` is the header
    BAD_OPERATION = auto()  # of a control packet; `detail` is its number
    COMPRESSION = auto()  # of a length that is not whole blocks
    FOREIGN_HEADER = auto()
