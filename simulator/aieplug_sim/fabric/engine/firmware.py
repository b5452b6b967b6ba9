"""Follows a script, as the NPU's firmware follows a configuration or an instruction stream.

Each part of a step returns False if it must be tried again, after a wait or once Python has acted.
"""

from typing import cast

from aieplug.arch import registers as regs
from aieplug_sim.fabric import timing
from aieplug_sim.native.functions import out_of_line

from .needs import Need
from .queues import ask, park, refer, wake
from .records import Channel, Fabric, Firmware, Queue, Role, TileState, Wait
from .registers.access import UNDONE, lock_at, read, write, write_block, write_masked
from .registers.channels import channel_at
from .registers.maps import Register, index_at, kind_at
from .steps import Action, Stage, Step, TokenStep

_ADDRESS_WORD = regs.SHIM.descriptor.fields["address"].word
_LATENESS = 64  # a watch ends late by under one part in so many


def _tile_at(fabric: Fabric, column: int, row: int) -> TileState | None:
    """None if Python must first make it, or refuse it."""
    is_inside = column >= 0 and column < fabric.columns and row >= 0 and row < fabric.rows
    address = fabric.tiles[row * fabric.columns + column] if is_inside else 0
    if address == 0:
        refer(fabric, Need.TILE, column, row, 0)
    return cast(TileState, address)


# Time


def sleep(fabric: Fabric, cycles: int) -> None:
    fabric.host.acting = False
    wake(fabric, fabric.host, fabric.now + cycles)


def _wait_in(host: Firmware, queue: Queue | None, wait: Wait) -> None:
    host.acting = False
    park(host, wait, queue)


def _is_still(fabric: Fabric) -> bool:
    """Whether nothing can happen until the firmware acts."""
    return fabric.ready.first is None and not fabric.switches_changed


def _look_again(fabric: Fabric, host: Firmware) -> None:
    """Ever less often, which keeps a long wait cheap."""
    if not host.watching:
        host.watching = True
        host.since = fabric.now
    pause = min((fabric.now - host.since) // _LATENESS, timing.QUANTUM)
    sleep(fabric, max(timing.COMMAND, pause))


def _watch(fabric: Fabric, host: Firmware) -> None:
    """Look again, unless nothing can change. Then the run is stuck."""
    if _is_still(fabric):
        _wait_in(host, None, Wait.DATA)
    else:
        _look_again(fabric, host)


def _pace_task(fabric: Fabric, host: Firmware, tile: TileState, step: Step) -> bool:
    """Hold back a write to a task queue until its channel is ready for it."""
    channel = channel_at(fabric, tile, index_at(tile.map, step.offset))
    if channel is None:
        return False
    if host.stage == Stage.SPACING:
        host.stage = Stage.QUEUEING
        if channel.next_task != 0:
            sleep(fabric, max(0, channel.next_task - fabric.now))
            return False
    if channel.queued == regs.TASK_QUEUE_DEPTH:
        # Silicon does not wait, but our timing is not exact enough to say that it is too late.
        is_patient = not host.watching or fabric.now <= host.since + timing.FULL_QUEUE_PATIENCE
        if is_patient and not _is_still(fabric):
            _look_again(fabric, host)
            return False
    elif host.watching:
        ask(fabric, channel, Need.LATE_TASK, 0)
    if channel.reaches_host:
        channel.next_task = fabric.now + timing.SHIM_TASK_INTERVAL
    return True


# Waits


def _poll(fabric: Fabric, host: Firmware, tile: TileState, step: Step) -> bool:
    word = read(fabric, tile, step.offset)
    if word == UNDONE or word & step.mask == step.value:
        return word != UNDONE
    kind = kind_at(tile.map, step.offset)
    if kind in (Register.LOCK, Register.LOCK_REQUEST):
        _wait_in(host, lock_at(fabric, tile, step.offset).waiters, Wait.LOCK)
    elif kind in (Register.TIMER_LOW, Register.TIMER_HIGH):
        _look_again(fabric, host)
    else:
        _watch(fabric, host)
    return False


def _take_tokens(fabric: Fabric, host: Firmware, step: TokenStep) -> bool:
    while host.done < step.columns * step.rows:
        column = step.column + host.done // step.rows
        tile = _tile_at(fabric, column, step.row + host.done % step.rows)
        if tile is None:
            return False
        if step.channel < 0 or step.channel >= tile.map.channels:
            refer(fabric, Need.NO_CHANNEL, tile.column, tile.row, step.channel)
            return False
        channel = channel_at(fabric, tile, step.to_stream * tile.map.channels + step.channel)
        if channel is None:
            return False
        if channel.tokens == 0:
            host.awaited = channel
            _wait_in(host, channel.watchers, Wait.TOKEN)
            return False
        channel.tokens -= 1
        host.awaited = None
        host.done += 1
    return True


def _take_any_tokens(fabric: Fabric, host: Firmware, step: Step) -> bool:
    actor = fabric.first_made
    while actor is not None:
        if actor.role == Role.CHANNEL and actor.column < step.column:
            taken = min(step.count - host.done, cast(Channel, actor).tokens)
            cast(Channel, actor).tokens -= taken
            host.done += taken
        actor = actor.later
    if host.done < step.count:
        _watch(fabric, host)
    return host.done >= step.count


# Steps


def _patch(fabric: Fabric, tile: TileState, step: Step) -> None:
    is_descriptor = tile.row == 0 and kind_at(tile.map, step.offset) == Register.DESCRIPTOR
    if (
        is_descriptor
        and index_at(tile.map, step.offset) % tile.map.descriptor_words == _ADDRESS_WORD
    ):
        write_masked(fabric, tile, step.offset, step.mask, step.value)
        write_masked(fabric, tile, step.offset + 4, step.mask >> 32, step.value >> 32)
    else:
        refer(fabric, Need.BAD_PATCH, tile.column, tile.row, step.offset)


def _access(fabric: Fabric, host: Firmware, tile: TileState, step: Step) -> bool:
    if step.action == Action.POLL:
        return _poll(fabric, host, tile, step)
    if step.action == Action.PATCH:
        _patch(fabric, tile, step)
        return True
    if step.action == Action.WRITE_BLOCK:
        left = step.count - host.done
        host.done += write_block(
            fabric, tile, step.offset + host.done, step.value + host.done, left
        )
        return host.done == step.count
    is_task = kind_at(tile.map, step.offset) == Register.TASK_QUEUE
    if is_task and step.delay > 0 and host.stage != Stage.ACTING:
        if _pace_task(fabric, host, tile, step):
            host.stage = Stage.ACTING
        return False
    if step.action == Action.WRITE:
        return write(fabric, tile, step.offset, step.value)
    return write_masked(fabric, tile, step.offset, step.mask, step.value)


def _carry_out(fabric: Fabric, host: Firmware, step: Step) -> bool:
    if host.stage == Stage.FETCHING:
        host.stage = Stage.SPACING
        if step.delay > 0:
            sleep(fabric, step.delay)
            return False
    if step.action == Action.REFER:
        fabric.need = Need.HOST
        return False
    if step.action == Action.WAIT:
        return _take_tokens(fabric, host, cast(TokenStep, step))
    if step.action == Action.WAIT_ANY:
        return _take_any_tokens(fabric, host, step)
    tile = _tile_at(fabric, step.column, step.row)
    return tile is not None and _access(fabric, host, tile, step)


def go_to(host: Firmware, index: int) -> None:
    """Begin that step of the script at once."""
    host.index = index
    host.stage = Stage.FETCHING
    host.done = 0
    host.watching = False
    host.acting = True


@out_of_line
def step_firmware(fabric: Fabric, host: Firmware) -> None:
    if host.index >= host.count:
        fabric.need = Need.HOST
    elif _carry_out(fabric, host, host.steps.entries[host.index]):
        go_to(host, host.index + 1)
