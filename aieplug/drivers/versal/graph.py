"""A Versal design's graphs: their control, run-time parameters and GMIO ports."""

import ctypes
import errno
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from aieplug.arrays import HostBuffers, allocate_array
from aieplug.drivers.versal.api import INTO_ARRAY, OUT_OF_ARRAY, CallFailed, Deadline
from aieplug.drivers.versal.session import Seconds, Unit, VersalSession
from aieplug.drivers.versal.transfer import Transfer
from aieplug.errors import DeviceError, UsageError
from aieplug.formats.containers.versal import GraphLayout, GraphParameter, find
from aieplug.formats.files.binary import Source
from aieplug.formats.streams.parameters import checked_integer
from aieplug.result import Result

_CYCLES = range(1, 1 << 64)  # to XRT, 0 means "until it is done"


def open_graph(session: VersalSession, name: str | None) -> "Graph":
    layout = find(session.design.graphs, name, "graph")
    found: Graph = session.once("graph", layout.name, lambda: Graph(session, layout))
    return found


class Graph(Unit):
    def __init__(self, session: VersalSession, layout: GraphLayout) -> None:
        super().__init__(session)
        self.layout = layout
        self._label = f"graph {layout.name!r}"
        self._transfers: dict[str, list[Transfer]] = {}  # by port
        self._is_running = False
        try:
            self._handle = session.open(
                f"open {self._label}", "xrtGraphOpen", "xrtGraphClose", layout.name
            )
        except CallFailed as error:
            raise DeviceError(
                f"{error}. On a PCIe card such as the VCK5000, XRT has no graph calls: "
                "the graph starts as the xclbin loads, and the host drives only PL kernels"
            ) from None

    def run(self, iterations: int | None = None) -> None:
        """Start, and return at once. By default it runs as compiled, which is often for ever."""
        if iterations is not None:
            iterations = checked_integer(iterations, range(1, 1 << 31), "iterations")
        self._control("run", "xrtGraphRun", iterations or 0, running=True)

    def wait(
        self, *, log: NDArray[Any] | None = None, elf: Source | None = None, timeout: Seconds = ...
    ) -> Result:
        """Wait for the iterations to finish, and for the transfers."""
        result, deadline = self._session.log_reader(log, elf), self._session.deadline(timeout)
        self._finish(deadline)
        return result()

    def wait_transfers(
        self, *, log: NDArray[Any] | None = None, elf: Source | None = None, timeout: Seconds = ...
    ) -> Result:
        """Wait for the transfers alone, as a graph that runs for ever needs."""
        result = self._session.log_reader(log, elf)
        self._finish_transfers(self._session.deadline(timeout))
        return result()

    def end(self, cycles: int | None = None, *, timeout: Seconds = ...) -> None:
        """Stop for good: when the iterations finish, or `cycles` after the start."""
        deadline = self._session.deadline(timeout)
        if cycles is None:
            self._finish(deadline)
        else:
            cycles = checked_integer(cycles, _CYCLES, "cycles")
        self._block(deadline, f"end {self._label}", "xrtGraphEnd", cycles or 0)
        self._is_running = False

    def suspend(self, cycles: int | None = None, *, timeout: Seconds = ...) -> None:
        """Pause: now, or `cycles` after the start."""
        if cycles is None:
            self._control("suspend", "xrtGraphSuspend", running=True)
        else:
            deadline = self._session.deadline(timeout)
            count = checked_integer(cycles, _CYCLES, "cycles")
            self._block(deadline, f"suspend {self._label}", "xrtGraphWait", count)

    def resume(self) -> None:
        self._control("resume", "xrtGraphResume", running=True)

    def reset(self) -> None:
        """Halt the cores, so that the graph can be run again."""
        self._control("reset", "xrtGraphReset", running=False)

    def timestamp(self) -> int:
        """The cycle counter of the graph's first core."""
        return int(self._api.call(f"time {self._label}", "xrtGraphTimeStamp", self._handle))

    def set(self, name: str, value: NDArray[Any] | np.generic, *, timeout: Seconds = ...) -> None:
        """Set a run-time parameter. The metadata has no types, so `value` must bring its own."""
        parameter = self._parameter(name, is_input=True)
        if not isinstance(value, np.ndarray | np.generic):
            raise UsageError(
                f"parameter {name!r} takes {parameter.size} bytes of a NumPy type, "
                f"such as np.int32(1), not {type(value).__name__}"
            )
        (data,) = HostBuffers([np.asarray(value)], ()).buffers
        if len(data) != parameter.size:
            raise UsageError(f"parameter {name!r} takes {parameter.size} bytes, not {len(data)}")
        arguments = parameter.name.encode(), data.tobytes(), parameter.size
        deadline = self._session.deadline(timeout)
        self._block(deadline, f"set parameter {name!r}", "xrtGraphUpdateRTP", *arguments)

    def get(self, name: str, dtype: DTypeLike, *, timeout: Seconds = ...) -> NDArray[Any]:
        """Read a run-time parameter that a kernel writes, as an array of that type."""
        parameter = self._parameter(name, is_input=False)
        element = allocate_array(lambda size: np.zeros(size, np.uint8), 1, dtype).dtype
        if parameter.size % element.itemsize:
            raise UsageError(f"parameter {name!r} has {parameter.size} bytes, so is not {element}")
        value = ctypes.create_string_buffer(parameter.size)
        arguments = parameter.name.encode(), value, parameter.size
        deadline = self._session.deadline(timeout)
        self._block(deadline, f"read parameter {name!r}", "xrtGraphReadRTP", *arguments)
        return np.frombuffer(memoryview(value), element)

    def send(self, port: str, array: NDArray[Any], *, timeout: Seconds = ...) -> None:
        """Queue an array on a GMIO input."""
        self._queue(port, array, True, timeout)

    def receive(self, port: str, array: NDArray[Any], *, timeout: Seconds = ...) -> None:
        """Queue an array on a GMIO output. It is filled by the end of the next wait."""
        self._queue(port, array, False, timeout)

    def _control(self, verb: str, function: str, *arguments: int, running: bool) -> None:
        self._api.call(f"{verb} {self._label}", function, self._handle, *arguments)
        self._is_running = running

    def _block(self, deadline: Deadline, purpose: str, function: str, *arguments: object) -> None:
        self._api.call_within(deadline, purpose, function, self._handle, *arguments)

    def _parameter(self, name: str, is_input: bool) -> GraphParameter:
        parameter = find(self.layout.parameters, name, "parameter")
        if parameter.is_input != is_input:
            raise UsageError(f"parameter {name!r} can only be {'read' if is_input else 'set'}")
        return parameter

    def _queue(self, name: str, array: NDArray[Any], is_input: bool, timeout: Seconds) -> None:
        api, session, deadline = self._api, self._session, self._session.deadline(timeout)
        port = find(session.design.ports, name, "port")
        if port.kind != "GMIO":
            raise UsageError(f"port {name!r} is a PLIO: only a PL kernel can move its data")
        if port.is_input != is_input:
            raise UsageError(f"port {name!r} is an {'output' if is_input else 'input'}")
        transfer = Transfer(session, array, group=0, whole=False)
        if transfer.size % 4:
            raise UsageError(f"a GMIO moves whole 32-bit words, not {transfer.size} bytes")
        if not (is_input or array.flags.writeable):
            raise UsageError(f"the array for port {name!r} is read-only")
        way = INTO_ARRAY if is_input else OUT_OF_ARRAY
        arguments = transfer.handle, port.name.encode(), way, transfer.size, transfer.offset
        queue = self._transfers.setdefault(port.name, [])
        queue.append(transfer)
        session.busy.add(transfer)
        try:  # it blocks while the port has no descriptor free
            api.call_within(
                deadline, f"queue on port {name!r}", "xrtSyncBOAIENB", session.device, *arguments
            )
        except CallFailed:
            session.busy.remove(queue.pop())
            raise

    def _finish(self, deadline: Deadline) -> None:
        if self._is_running:
            deadline.wait(self._is_done, f"finish {self._label}")
            self._is_running = False
        self._finish_transfers(deadline)

    def _is_done(self, milliseconds: int) -> bool:
        try:
            self._api.call(
                f"wait for {self._label}", "xrtGraphWaitDone", self._handle, milliseconds
            )
        except CallFailed as error:
            if error.errno != errno.ETIME:
                raise
            return False
        return True

    def _finish_transfers(self, deadline: Deadline) -> None:
        api = self._api
        for port, queue in self._transfers.items():
            if queue:
                purpose = f"finish the transfers on port {port!r}"
                api.call_within(
                    deadline, purpose, "xrtGMIOWait", self._session.device, port.encode()
                )
            while queue:
                self._session.busy.remove(transfer := queue.pop(0))
                transfer.finish()
