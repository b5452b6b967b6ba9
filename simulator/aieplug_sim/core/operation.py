"""One instruction, as the function that gives its meaning sees it."""

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from aieplug.arch.instruction import Access, Instruction, Register
from aieplug.arch.isa import load_isa
from aieplug.errors import NotModelled

from ..jit.types import Type, boolean, i64, integer, pointer, u8, u16, u32
from ..jit.vector import Value, constant, where
from .flight import Jump, Running, Store, Write
from .frame import Frame
from .layout import STICKY, WORD
from .state import PAGE_BITS, PAGES, CoreState, Request, Service, warning_slot

if TYPE_CHECKING:
    from .pipeline import Pipeline

# Every access is made this many stages early, so that a load happens as it is issued. Their
# order among themselves is the hardware's.
_MEMORY_LEAD = 4


class Posted(NamedTuple):
    service: Service
    first: Value | int
    second: Value | int
    data: Value | None
    when: Value | None
    address: int


def _host_address(frame: Frame, pages: int, address: Value, size: int) -> Value:
    """As in the hardware, an access ignores the address bits below its size."""
    wide = address.view(u32).astype(i64)
    page = frame.field(pages).offset((wide >> PAGE_BITS & PAGES - 1) * 8).load(pointer)
    return page.offset(wide & (1 << PAGE_BITS) - size)


def store(frame: Frame, pending: Store) -> None:
    values, bits = pending.values, pending.bits
    data = values["data"].astype(integer(bits, False)) if bits < 32 else values["data"]
    place = _host_address(frame, CoreState.store_pages.offset, values["address"], bits // 8)
    if "mask" in values:
        data = where(values["mask"].view(boolean), data.view(u8), place.load(u8.filling(bits)))
    place.store(data)


def request_field(index: int, offset: int) -> int:
    return int(CoreState.requests.offset + index * ctypes.sizeof(Request) + offset)


class Operation:
    AT_ISSUE = ("ptr", "offset", "step", "walk", "fill")  # roles that only the issue phase may read

    def __init__(self, pipeline: "Pipeline", running: Running, instruction: Instruction) -> None:
        self.instruction = instruction
        self.pipeline = pipeline
        self.running = running
        self._frame = pipeline.frame

    def has(self, role: str) -> bool:
        return role in self.instruction.operands or role in self.running.values

    def register(self, role: str) -> Register:
        register = self.instruction.operands[role]
        assert isinstance(register, Register)
        return register

    def bits(self, role: str) -> int:
        """The width of an operand, be it a register or the memory of a fused load or store."""
        if role in self.instruction.operands:
            return self.register(role).bits
        return self.running.values[role].type.bits

    def constant(self, type: Type, numbers: float | Sequence[float]) -> Value:
        return constant(self._frame.function, type, numbers)

    def read(self, role: str, lane: Type = u32) -> Value:
        """An operand as so many lanes as fill it; a scalar register counts as 32 bits.

        A register that is not an operand may be named instead, and is read as it is now.
        """
        operand = self.instruction.operands.get(role)
        if isinstance(operand, int) and role not in self.running.values:
            return self.constant(lane.lane, operand)
        access = self._access(self.instruction.reads, role)
        for probe in self.pipeline.probes:
            probe.read(self, role, access)
        if role in self.running.values:
            return self.running.values[role].view(lane)
        assert not isinstance(operand, int)
        if role in STICKY or (operand is not None and operand.name in STICKY):
            self._check_observed(role if operand is None else operand.name)
        if access is None:
            name = role if operand is None else operand.name
            return self._frame.read(self.pipeline.places[name]).view(lane)
        return self.pipeline.read(access).view(lane)

    def _check_observed(self, name: str) -> None:
        if not self.observed(name):
            raise NotModelled(f"{name} is read by code that overlaps other code")

    def read_parts(self, role: str) -> list[Value]:
        return [self.read(part.name) for part in self.register(role).parts]

    def mode(self, role: str, mask: int = WORD) -> int:
        """A scalar operand's masked value, now. Code is generated anew for each value met."""
        return self._frame.mode(self.read(role), mask)

    def keep(self, role: str, value: Value) -> None:
        """Hand a value to a later phase, which reads it as an operand."""
        self.running.values[role] = value
        for probe in self.pipeline.probes:
            probe.kept(self, role)

    def write(self, role: str, value: Value, *, sticky: bool = False) -> None:
        """Set a result, of the register's width. A narrow scalar is extended as its type says.

        A register that is not a result may be named instead, and is set when this bundle ends.
        """
        if value.type.bits < 32:
            value = value.view(integer(value.type.bits, value.type.signed)).astype(u32)
        access = self._access(self.instruction.writes, role)
        due = access.stage - self.running.stage if access else 0
        name, bypass = (access.register.name, access.bypass) if access else (role, None)
        self._produce(
            Write(due=due, values={"data": value}, register=name, bypass=bypass, sticky=sticky)
        )

    def _produce(self, result: Write | Store | Jump) -> None:
        self.pipeline.pending.append(result)
        for probe in self.pipeline.probes:
            probe.produced(self, result)

    def warn(self, text: str) -> None:
        """Put a warning in the result of any run that executes this instruction."""
        self.pipeline.context.warnings.add(text)
        slot = self._frame.field(CoreState.warned.offset + 2 * warning_slot(text))
        slot.store(self.constant(u16, self.running.source[0] + 1))

    def observed(self, status: str) -> bool:
        """Whether anything reads this status register. If not, spare the work of its flags."""
        return status in self.pipeline.context.observed

    def flag(self, status: str, flags: Value) -> None:
        """Add bits to a sticky status register."""
        if self.observed(status):
            self.write(status, flags, sticky=True)

    def load(self, address: Value, type: Type) -> Value:
        """Read data memory, at an address rounded down to the size. For the issue phase."""
        for probe in self.pipeline.probes:
            probe.loaded(self, address, type)
        pages = CoreState.load_pages.offset
        return _host_address(self._frame, pages, address, type.bits // 8).load(type)

    def store(self, address: Value, data: Value, mask: Value | None = None) -> None:
        """`mask` has a bit for each byte of `data` that is to be written."""
        due = self.instruction.memory_stages[-1] - _MEMORY_LEAD - self.running.stage
        values = {"address": address, "data": data} | ({} if mask is None else {"mask": mask})
        self._produce(Store(due=max(due, 0), values=values, bits=data.type.bits))

    def jump(self, target: Value, kind: str = "branch", when: Value | None = None) -> None:
        values = {} if target.known is not None else {"target": target}
        if when is not None:
            values["when"] = when
        due = load_isa(self.pipeline.context.isa_name).branch_delay + 1 - self.running.stage
        self._produce(Jump(due=due, values=values, target=target.known, kind=kind))

    def return_address(self) -> int:
        """The address after this bundle's delay slots."""
        context, address = self.pipeline.context, self.running.source[0]
        for _ in range(load_isa(context.isa_name).branch_delay + 1):
            address += context.fetch(address)[0].size
        return address

    def request(
        self,
        service: Service,
        first: Value | int = 0,
        second: Value | int = 0,
        *,
        data: Value | None = None,
        when: Value | None = None,
        reply: bool = False,
    ) -> None:
        """Ask the fabric for something: the core stalls after this bundle until it is done.

        Only a request that wants no reply may be conditional, and only one in a bundle.
        """
        requests = self.pipeline.requests
        position = sum(each.when is None for each in requests)
        requests.insert(
            position, Posted(service, first, second, data, when, self.running.source[0])
        )
        if reply:
            self.running.request = position
        for probe in self.pipeline.probes:
            probe.requested(self)

    def reply(self, type: Type = i64) -> Value:
        """For the reply phase: the fabric's answer, or its data if `type` is a vector."""
        assert self.running.request is not None
        field = Request.data if type.lanes > 1 else Request.reply
        return self._frame.field(request_field(self.running.request, field.offset)).load(type)

    @staticmethod
    def _access(accesses: Sequence[Access], role: str) -> Access | None:
        return next((access for access in accesses if access.role == role), None)
