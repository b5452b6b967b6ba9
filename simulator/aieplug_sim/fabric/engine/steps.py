"""A script, in the form that the firmware follows."""

from enum import IntEnum
from typing import Annotated

from aieplug_sim.native.records import Array, Record, record


class Action(IntEnum):
    """What a step of a script does."""

    WRITE = 0
    WRITE_MASKED = 1
    WRITE_BLOCK = 2  # of `count` bytes, which lie at the host address `value`
    POLL = 3
    PATCH = 4  # `mask` and `value` cover both address words of a shim descriptor
    WAIT = 5  # the step is a `TokenStep`
    WAIT_ANY = 6  # for `count` tokens from the columns before `column`
    REFER = 7  # to Python


class Stage(IntEnum):
    """Where the firmware is in a step."""

    FETCHING = 0
    SPACING = 1  # a task from the channel's last
    QUEUEING = 2  # for room in the channel's queue
    ACTING = 3


@record
class Step(Record):
    """A command, as the firmware takes it."""

    action: Action
    delay: int  # before its effect; zero in a configuration
    column: int
    row: int
    offset: int
    mask: int
    value: int
    count: int


@record
class TokenStep(Record):
    """A `Step` that waits for a token from one channel of each tile in a rectangle."""

    action: Action
    delay: int
    column: int
    row: int
    to_stream: bool
    channel: int
    columns: int
    rows: int


@record
class Steps(Record):
    entries: Annotated[Array[Step], 0]  # as many as the script has
