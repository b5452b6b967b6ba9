"""Instructions that reach outside the core: locks, streams, the cascade, registers, the timer."""

import functools
import operator

from aieplug.arch.registers import CONTROL_HEADER, PACKET_HEADER, Layout
from aieplug_sim.core.state import Service
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Value, concatenate, i32, intrinsic, u32, u64, where

from .memory.access import address
from .registry import Phase, lookup, meaning

_CASCADE_WORD = u32.filling(512)
_ADDRESS_MASK = 0xFFFFF
_LOCK_MASK = 63


@meaning(r"(acq|rel)(\.cond)?")
def lock(op: Operation, name: str, conditional: str | None) -> None:
    service = Service.ACQUIRE if name == "acq" else Service.RELEASE
    when = op.read("cond") != 0 if conditional else None
    op.request(service, op.read("lock") & _LOCK_MASK, op.read("value", i32), when=when)


@meaning(r"mov(\.nb)? ss")
def get(op: Operation, non_blocking: str | None) -> None:
    op.request(Service.STREAM_TRY_GET if non_blocking else Service.STREAM_GET, reply=True)


@meaning(r"mov(?:\.nb)? ss", Phase.REPLY)
def got(op: Operation) -> None:
    word, status = (op.reply(u64).view(u32)[half] for half in (0, 1))
    tlast, success = status & 1, status >> 1
    op.write("dst", word)
    op.write("srSS0", tlast << 1 | success)


def _header(layout: Layout, **values: Value) -> Value:
    """Each value is cut to its field, and the parity is made odd."""
    fields = layout.fields
    parts = (value << fields[name].shift & fields[name].mask for name, value in values.items())
    header = functools.reduce(operator.or_, parts)
    return header | ~intrinsic("ctpop", header) << fields["odd_parity"].shift


def _packet_header(op: Operation) -> Value:
    core = op.read("CORE_ID")
    return _header(PACKET_HEADER, id=op.read("a"), type=op.read("b"), row=core, column=core >> 16)


def _control_header(op: Operation) -> Value:
    roles = {"address": "a", "words": "b", "operation": "c", "answer_id": "d"}
    return _header(CONTROL_HEADER, **{name: op.read(role) for name, role in roles.items()})


@meaning(r"mov(?:\.(c?ph))?(\.nb)?(\.tlast)? ms")
def put(op: Operation, header: str | None, non_blocking: str | None, last: str | None) -> None:
    if header:
        word = _packet_header(op) if header == "ph" else _control_header(op)
    else:
        word = op.read("src")
    tlast = op.read("tlast") & 1 if op.has("tlast") else int(bool(last))
    service = Service.STREAM_TRY_PUT if non_blocking else Service.STREAM_PUT
    op.request(service, word, tlast, reply=bool(non_blocking))
    if op.has("srMS0") and not non_blocking:
        op.write("srMS0", op.constant(u32, 1))


@meaning(r"mov(?:\.c?ph)?\.nb(?:\.tlast)? ms", Phase.REPLY)
def tried_to_put(op: Operation) -> None:
    op.write("srMS0", op.reply().astype(u32))


_FROM_CASCADE = r"(\S+) scd"
_CASCADE_PLACES = {"lo": 0, "hi": 1, "0": 0, "1": 1, "2": 2, "3": 3}


def _places(op: Operation) -> int:
    return op.bits("dst") // _CASCADE_WORD.bits


def _use_cascade(op: Operation, mnemonic: str, word: Value) -> None:
    """Put the word in its place among zeros, and move that or hand it to the vector unit."""
    fixed = op.constant(u32, _CASCADE_PLACES.get(mnemonic.partition(".")[2], 0))
    chosen = op.read("index") if op.has("index") else fixed
    wide = concatenate([where(chosen == place, word, 0) for place in range(_places(op))])
    if op.has("acc2"):
        op.keep("acc2", wide)
        lookup(mnemonic)[Phase.EXECUTE](op)
    else:
        op.write("dst", wide)


@meaning(r"\S+ scd", Phase.COUNT)
def count_cascade(op: Operation) -> None:
    op.write("index", op.read("index") + 1)


@meaning(_FROM_CASCADE)
def get_cascade(op: Operation, mnemonic: str) -> None:
    if not op.mode("crSCDEn", 1):
        _use_cascade(op, mnemonic, op.constant(_CASCADE_WORD, 0))
        return
    for role in filter(op.has, ("acc", "index")):  # the reply comes a stage too late to read them
        op.keep(role, op.read(role))
    # AMD's matrix kernels count up from a negative index, and are sent nothing for those turns.
    has_no_place = op.read("index") >= _places(op) if op.has("index") else 0
    op.request(Service.CASCADE_GET, has_no_place, reply=True)


@meaning(_FROM_CASCADE, Phase.REPLY)
def got_cascade(op: Operation, mnemonic: str) -> None:
    _use_cascade(op, mnemonic, op.reply(_CASCADE_WORD))


@meaning("vmov mcd")
def put_cascade(op: Operation) -> None:
    if op.mode("crMCDEn", 1):
        op.request(Service.CASCADE_PUT, data=op.read("src"))


@meaning(r"lda\.tm")
def read_register(op: Operation) -> None:
    op.request(Service.READ_REGISTER, address(op) & _ADDRESS_MASK, reply=True)


@meaning(r"st\.tm")
def write_register(op: Operation) -> None:
    op.request(Service.WRITE_REGISTER, address(op) & _ADDRESS_MASK, op.read("src"))


@meaning("mov cntr")
def read_timer(op: Operation) -> None:
    op.request(Service.READ_TIMER, reply=True)


@meaning(r"lda\.tm|mov cntr", Phase.REPLY)
def take_reply(op: Operation) -> None:
    op.write("dst", op.reply(u64).view(u32)[: -(-op.bits("dst") // 32)])
