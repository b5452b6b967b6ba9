"""One instruction, as the function that gives its meaning sees it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from aieplug.arch.instruction import Access, Instruction, Register
from aieplug.errors import NotModelled
from aieplug_sim.core.layout import STICKY, WORD
from aieplug_sim.core.state import (
    MAX_REQUESTS,
    PAGE_BITS,
    PAGES,
    CoreState,
    Service,
    request_offset,
    warning_slot,
)
from aieplug_sim.jit import (
    Type,
    Value,
    boolean,
    constant,
    i64,
    integer,
    pointer,
    u8,
    u16,
    u32,
    u64,
    where,
)

from .flight import Effect, Jump, JumpKind, Running, Store, Write
from .frame import Frame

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
    wide = address.view(u32).astype(u64)
    page = frame.field(pages).element(wide >> PAGE_BITS & PAGES - 1, pointer).load(pointer)
    return page.offset(wide & (1 << PAGE_BITS) - size)


def store(frame: Frame, pending: Store) -> None:
    values, bits = pending.values, pending.bits
    data = values["data"].astype(integer(bits, False)) if bits < 32 else values["data"]
    place = _host_address(frame, CoreState.store_pages.offset, values["address"], bits // 8)
    if "mask" in values:
        data = where(values["mask"].view(boolean), data.view(u8), place.load(u8.filling(bits)))
    place.store(data)


class Operation:
    AT_ISSUE = ("ptr", "offset", "step", "walk", "fill")  # roles that only the issue phase may read

    def __init__(self, pipeline: "Pipeline", running: Running, instruction: Instruction) -> None:
        self.instruction = instruction
        self.pipeline = pipeline
        self.running = running
        self.address = running.address
        self.isa = pipeline.context.isa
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
        name = role if operand is None else operand.name
        if name in STICKY and not self.observed(name):
            raise NotModelled(f"{name} is read by code that overlaps other code")
        if access is None:
            return self._frame.read(self.pipeline.places[name]).view(lane)
        return self.pipeline.read(access).view(lane)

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

    def _produce(self, result: Effect) -> None:
        self.pipeline.pending.append(result)
        for probe in self.pipeline.probes:
            probe.produced(self, result)

    def warn(self, text: str) -> None:
        """Put a warning in the result of any run that executes this instruction."""
        self.pipeline.context.warnings.add(text)
        slot = self._frame.field(CoreState.warned.offset + 2 * warning_slot(text))
        slot.store(self.constant(u16, self.address + 1))

    def observed(self, status: str) -> bool:
        """Whether anything reads this status register. If not, spare the work of its flags."""
        return status in self.pipeline.context.observed

    def refuse_if_read(self, status: str) -> None:
        """For an instruction that sets flags which are not modelled."""
        if self.observed(status):
            raise NotModelled(f"the program reads {status}, and when its flags rise is unpublished")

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

    def jump(self, target: Value, kind: JumpKind = "branch", when: Value | None = None) -> None:
        values = {} if target.known is not None else {"target": target}
        if when is not None:
            values["when"] = when
        due = self.isa.branch_delay + 1 - self.running.stage
        self._produce(Jump(due=due, values=values, target=target.known, kind=kind))

    def return_address(self) -> int:
        """The address after this bundle's delay slots."""
        address = self.address
        for _ in range(self.isa.branch_delay + 1):
            address += self.pipeline.context.fetch(address)[0].size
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
        if len(requests) == MAX_REQUESTS:
            raise NotModelled(f"more than {MAX_REQUESTS} uses of locks and ports fall in one cycle")
        position = sum(each.when is None for each in requests)
        requests.insert(position, Posted(service, first, second, data, when, self.address))
        if reply:
            self.running.request = position
        for probe in self.pipeline.probes:
            probe.requested(self)

    def reply(self, type: Type = i64) -> Value:
        """For the reply phase: the fabric's answer, or its data if `type` is a vector."""
        assert self.running.request is not None
        offset = request_offset(self.running.request, "data" if type.lanes > 1 else "reply")
        return self._frame.field(offset).load(type)

    @staticmethod
    def _access(accesses: Sequence[Access], role: str) -> Access | None:
        return next((access for access in accesses if access.role == role), None)
