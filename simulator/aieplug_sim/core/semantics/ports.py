"""Instructions that reach outside the core: locks, streams, the cascade, registers, the timer."""

from ...jit.types import i32, u32, u64
from ...jit.vector import Value, concatenate, intrinsic
from ..operation import Operation
from ..state import Service
from .registry import Phase, meaning

_CASCADE_WORD = u32.filling(512)


@meaning(r"(acq|rel)(\.cond)?")
def lock(op: Operation, name: str, conditional: str | None) -> None:
    service = Service.ACQUIRE if name == "acq" else Service.RELEASE
    when = op.read("cond") != 0 if conditional else None
    op.request(service, op.read("lock") & 63, op.read("value", i32), when=when)


@meaning(r"mov(\.nb)? ss")
def get(op: Operation, non_blocking: str | None) -> None:
    op.request(Service.STREAM_TRY_GET if non_blocking else Service.STREAM_GET, reply=True)


@meaning(r"mov(?:\.nb)? ss", Phase.REPLY)
def got(op: Operation) -> None:
    word, status = (op.reply(u64).view(u32)[half] for half in (0, 1))
    tlast, success = status & 1, status >> 1
    op.write("dst", word)
    op.write("srSS0", tlast << 1 | success)


def _with_odd_parity(header: Value) -> Value:
    return header | ~intrinsic("ctpop", header) << 31


def _packet_header(op: Operation) -> Value:
    core = op.read("CORE_ID")
    source = (core >> 16 & 0x7F) << 21 | (core & 0x1F) << 16
    return _with_odd_parity(source | (op.read("b") & 7) << 12 | op.read("a") & 0x1F)


def _control_header(op: Operation) -> Value:
    address, words, operation, stream = (op.read(role) for role in "abcd")
    fields = (stream & 0x1F) << 24 | (operation & 3) << 22 | (words & 3) << 20
    return _with_odd_parity(fields | address & 0xFFFFF)


@meaning(r"mov(?:\.(c?ph))?(\.nb)?(\.tlast)? ms")
def put(op: Operation, header: str | None, non_blocking: str | None, last: str | None) -> None:
    if header:
        word = _packet_header(op) if header == "ph" else _control_header(op)
    else:
        word = op.read("src")
    tlast = op.read("tlast") & 1 if op.has("tlast") else int(bool(last))
    service = Service.STREAM_TRY_PUT if non_blocking else Service.STREAM_PUT
    op.request(service, word, tlast, reply=bool(non_blocking))


@meaning(r"mov(?:\.c?ph)?\.nb(?:\.tlast)? ms", Phase.REPLY)
def tried_to_put(op: Operation) -> None:
    op.write("srMS0", op.reply().astype(u32))


@meaning(r"vmov(?:\.(lo|hi))? scd")
def get_cascade(op: Operation, half: str | None) -> None:
    if op.mode("crSCDEn", 1):
        op.request(Service.CASCADE_GET, reply=True)
    else:
        op.write("dst", op.constant(u32.filling(op.bits("dst")), 0))


@meaning(r"vmov(?:\.(lo|hi))? scd", Phase.REPLY)
def got_cascade(op: Operation, half: str | None) -> None:
    word = op.reply(_CASCADE_WORD)
    if half:
        word = concatenate([word, word.like(0)] if half == "lo" else [word.like(0), word])
    op.write("dst", word)


@meaning("vmov mcd")
def put_cascade(op: Operation) -> None:
    if op.mode("crMCDEn", 1):
        op.request(Service.CASCADE_PUT, data=op.read("src"))


@meaning(r"lda\.tm")
def read_register(op: Operation) -> None:
    op.request(Service.READ_REGISTER, op.read("ptr"), reply=True)


@meaning(r"st\.tm")
def write_register(op: Operation) -> None:
    op.request(Service.WRITE_REGISTER, op.read("ptr"), op.read("src"))


@meaning("mov cntr")
def read_timer(op: Operation) -> None:
    op.request(Service.READ_TIMER, reply=True)


@meaning(r"lda\.tm|mov cntr", Phase.REPLY)
def take_reply(op: Operation) -> None:
    op.write("dst", op.reply(u64).view(u32)[: -(-op.bits("dst") // 32)])
