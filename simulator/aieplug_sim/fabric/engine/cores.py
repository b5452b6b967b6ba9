"""Runs a core's translated code, and serves what it asks of the fabric."""

from aieplug.arch import registers as regs
from aieplug_sim.core.state import Request, Service, Stop
from aieplug_sim.fabric import timing
from aieplug_sim.native.functions import out_of_line
from aieplug_sim.native.intrinsics import (
    address_of,
    call_pointer,
    copy_bytes,
    load_word,
    store_word,
)

from .locks import acquire, release
from .needs import Need
from .queues import ask, park
from .records import EVENT_LOG_LENGTH, LOCKS_PER_SIDE, TLAST, Fabric, Processor, Wait
from .registers.access import UNDONE, read, stored, write
from .registers.maps import fields, get_field
from .streams import (
    append,
    await_data,
    await_room,
    first_arrival,
    notify,
    remove,
    room,
    route_known,
    send,
)
from .timed.records import TIMED
from .timed.watching import begin_log, enter_core, settle_log, stall_of

CASCADE_WORDS = 16
_BUS = fields(regs.PROCESSOR_BUS)


def serve_lock(fabric: Fabric, core: Processor, request: Request) -> bool:
    number = request.first & (4 * LOCKS_PER_SIDE - 1)
    base = core.lock_bases[number // LOCKS_PER_SIDE]
    if base < 0:
        ask(fabric, core, Need.BAD_LOCK, number)
        return False
    lock = fabric.locks[base + number % LOCKS_PER_SIDE]
    if request.service == Service.ACQUIRE:
        if not acquire(fabric, core, lock, request.second):
            return False
    else:
        lock.releaser = core
        release(fabric, lock, request.second)
    core.clock += timing.LOCK
    return True


def serve_get(fabric: Fabric, core: Processor, request: Request) -> bool:
    port = core.input
    request.reply = 0
    empty = port.count == 0 or first_arrival(fabric, port) > core.clock
    if empty and request.service == Service.STREAM_TRY_GET:
        return True
    if not await_data(fabric, core):
        return False
    request.reply = load_word(address_of(port.words)) | (port.marks[0] & TLAST) << 32 | 1 << 33
    remove(fabric, port, 1, core.clock)
    return True


def serve_put(fabric: Fabric, core: Processor, request: Request) -> bool:
    request.reply = 0
    if request.service == Service.STREAM_TRY_PUT and room(fabric, core) == 0:
        return route_known(fabric, core)
    if await_room(fabric, core) == 0:
        return False
    store_word(address_of(fabric.scratch), request.first)
    core.clock -= 1  # the word left during the bundle, whose cycle is already counted
    send(fabric, core, address_of(fabric.scratch), 1, TLAST if request.second else 0)
    request.reply = 1
    return True


def serve_cascade_get(fabric: Fabric, core: Processor, request: Request) -> bool:
    if request.first:
        return True
    port = core.cascade_in
    if port is None or port.count == 0:
        park(core, Wait.DATA, None)
        return False
    copy_bytes(address_of(request.data), address_of(port.words), 4 * CASCADE_WORDS)
    remove(fabric, port, CASCADE_WORDS, core.clock)
    return True


def serve_cascade_put(fabric: Fabric, core: Processor, request: Request) -> bool:
    port = core.cascade_out
    if port.count == timing.CASCADE_DEPTH * CASCADE_WORDS:
        park(core, Wait.ROOM, port.senders)
        return False
    append(port, address_of(request.data), CASCADE_WORDS, 0)
    notify(fabric, port, core.clock + 1)
    return True


def serve_bus(fabric: Fabric, core: Processor, request: Request) -> bool:
    """An access to the registers of the core's own tile."""
    offset = request.first - regs.PROCESSOR_BUS_WINDOW.start
    if not get_field(_BUS.enable, stored(core.tile, regs.PROCESSOR_BUS_OFFSET)):
        ask(fabric, core, Need.BUS_DISABLED, 0)
        return False
    if offset < 0 or request.first >= regs.PROCESSOR_BUS_WINDOW.stop:
        ask(fabric, core, Need.OFF_THE_BUS, request.first)
        return False
    if request.service == Service.WRITE_REGISTER:
        return write(fabric, core.tile, offset, request.second)
    word = read(fabric, core.tile, offset)
    request.reply = word
    return word != UNDONE


def log_event(fabric: Fabric, core: Processor, number: int) -> bool:
    if not fabric.logging:
        return True
    if fabric.logged == EVENT_LOG_LENGTH:
        ask(fabric, core, Need.BREATH, 0)
        return False
    event = fabric.events[fabric.logged]
    event.column = core.column
    event.row = core.row
    event.number = number
    event.clock = core.clock
    fabric.logged += 1
    return True


def serve(fabric: Fabric, core: Processor, request: Request) -> bool:
    """False if the request must be tried again."""
    service = request.service
    if service in (Service.ACQUIRE, Service.RELEASE):
        return serve_lock(fabric, core, request)
    if service in (Service.STREAM_GET, Service.STREAM_TRY_GET):
        return serve_get(fabric, core, request)
    if service in (Service.STREAM_PUT, Service.STREAM_TRY_PUT):
        return serve_put(fabric, core, request)
    if service == Service.CASCADE_GET:
        return serve_cascade_get(fabric, core, request)
    if service == Service.CASCADE_PUT:
        return serve_cascade_put(fabric, core, request)
    if service == Service.EVENT:
        return log_event(fabric, core, request.first)
    if service == Service.READ_TIMER:
        request.reply = core.clock - core.tile.timer_zeros[0]
        return True
    if service == Service.DONE:
        core.served += 1
        park(core, Wait.DONE, None)
    elif serve_bus(fabric, core, request):
        core.served += 1  # but its step ends: the access may have woken others, or stopped it
    return False


@out_of_line
def step_core(fabric: Fabric, core: Processor) -> None:
    state = core.state
    if TIMED and settle_log(fabric, core):
        return
    while core.served < core.requested:
        if TIMED:
            enter_core(fabric, core, stall_of(state.requests[core.served]), core.clock)
        if not serve(fabric, core, state.requests[core.served]):
            return
        core.served += 1
    if core.program_changed:
        ask(fabric, core, Need.PROGRAM, 0)
        return

    budget = timing.QUANTUM
    if fabric.host.wait == Wait.NOTHING:  # its next write may be one that this core reads
        budget = max(1, min(budget, fabric.host.clock - core.clock))
    if TIMED:
        begin_log(fabric, core)
    before = state.bundles
    state.limit = before + budget
    stop = call_pointer(state.run, address_of(state))
    core.clock += state.bundles - before
    fabric.work -= state.bundles - before
    if stop == Stop.REQUESTS:
        core.served = 0
        core.requested = state.request_count
    elif stop == Stop.UNTRANSLATED:
        ask(fabric, core, Need.TRANSLATION, 0)
