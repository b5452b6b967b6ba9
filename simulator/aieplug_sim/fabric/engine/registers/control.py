"""A tile's control port, which reads and writes its registers for packets on a stream.

Each request is a packet header, a control header and up to four words. Requests may follow one
another without TLAST between them, as mlir-aie's do.
"""

from aieplug.arch import registers as regs
from aieplug_sim.fabric.engine.dma.descriptors import packet_header
from aieplug_sim.fabric.engine.needs import Need
from aieplug_sim.fabric.engine.queues import ask
from aieplug_sim.fabric.engine.records import TLAST, ControlPort, Fabric
from aieplug_sim.fabric.engine.streams import await_data, await_room, remove, send
from aieplug_sim.native.functions import out_of_line
from aieplug_sim.native.intrinsics import address_of, count_bits, load_word

from .access import UNDONE, read, write
from .maps import fields, get_field

_HEADERS = 2
_WRITE, _READ = 0, 1
_HEADER = fields(regs.CONTROL_HEADER)


def _has_request(port: ControlPort) -> bool:
    """Whether the whole of one has arrived."""
    writes = get_field(_HEADER.operation, port.request[1]) == _WRITE
    return port.received == _HEADERS + writes * get_field(_HEADER.words, port.request[1])


def _take_word(fabric: Fabric, port: ControlPort, word: int) -> None:
    if port.received < _HEADERS and count_bits(word) % 2 == 0:
        ask(fabric, port, Need.BAD_PARITY, word)
    port.request[port.received] = word
    port.received += 1


def _access_word(fabric: Fabric, port: ControlPort) -> None:
    """The request's next. After the last, a read's answer is ready to go."""
    header = port.request[1]
    operation = get_field(_HEADER.operation, header)
    offset = get_field(_HEADER.address, header) + 4 * port.done
    if operation == _WRITE:
        port.done += write(fabric, port.tile, offset, port.request[_HEADERS + port.done])
    elif operation == _READ:
        word = read(fabric, port.tile, offset)
        port.answer[1 + port.done] = word
        port.done += word != UNDONE
    else:
        ask(fabric, port, Need.BAD_OPERATION, operation)
    if port.done < get_field(_HEADER.words, header):
        return
    if operation == _READ:
        port.answer[0] = packet_header(port.tile, get_field(_HEADER.answer_id, header), 0)
        port.answer_words = 1 + port.done
        port.unsent = port.answer_words
    port.received = 0
    port.done = 0


def _serve_requests(fabric: Fabric, port: ControlPort) -> None:
    """Carry out what has arrived, as far as the first request that needs an answer, or Python."""
    used = 0
    while port.unsent == 0 and fabric.need == Need.NOTHING:
        if _has_request(port):
            _access_word(fabric, port)
        elif used < port.input.count:
            _take_word(fabric, port, load_word(address_of(port.input.words) + 4 * used))
            used += 1
        else:
            break
    port.clock += used
    remove(fabric, port.input, used, port.clock)


@out_of_line
def step_control(fabric: Fabric, port: ControlPort) -> None:
    if port.unsent > 0:
        count = min(port.unsent, await_room(fabric, port))
        if count > 0:
            data = address_of(port.answer) + 4 * (port.answer_words - port.unsent)
            port.unsent -= count
            send(fabric, port, data, count, TLAST if port.unsent == 0 else 0)
    elif _has_request(port) or await_data(fabric, port):
        _serve_requests(fabric, port)
