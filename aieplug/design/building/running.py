"""Writes the instruction stream of an arranged graph's run."""

from collections import defaultdict
from collections.abc import Mapping

from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE, LOCK_VALUE, SHIM, TASK_QUEUE_DEPTH
from aieplug.design.body import Variable
from aieplug.design.building.arrangement import Arrangement, Tap
from aieplug.design.building.core_code import GATE_OPEN
from aieplug.design.building.cores import Core
from aieplug.design.building.schedule import Wait, order_tasks
from aieplug.design.image import S2MM, Script
from aieplug.design.linking import DATA_START, Program
from aieplug.design.lowering import WORD_BYTES, bus_fields
from aieplug.design.rings import packet_fields
from aieplug.formats.containers.built import Metadata
from aieplug.formats.files.binary import to_words
from aieplug.formats.streams.commands import MaskPoll
from aieplug.formats.streams.parameters import Parameter
from aieplug.formats.streams.transaction import write_fields


class RunWriter:
    """Writes to `stream` when it is made, and remembers the commands that a `Runner` changes."""

    def __init__(
        self, stream: Script, arrangement: Arrangement, programs: Mapping[Tile, Program]
    ) -> None:
        self._stream, self._arrangement, self._graph = stream, arrangement, arrangement.graph
        self._bus = bus_fields(self._graph.device)
        self._tap_array = len(self._graph.arguments)  # the log, and then the trace
        self._parameter_writes: defaultdict[Variable, list[int]] = defaultdict(list)
        self._trace_bytes = self._trace_start = 0

        tracing, trace, log = self._graph.tracing, arrangement.trace, arrangement.log
        gates = {core: core.gate for core in arrangement.cores.values() if core.gate is not None}
        if tracing and trace:
            self._receive_trace(trace, tracing.size)
            tracing.start(stream, arrangement.traced, trace.shim)
        if log:
            self._receive_log(log)
        for core, gate in gates.items():
            self._write_parameters(core, programs[core.tile])
            stream.lock(core.tile, gate, GATE_OPEN)
        self._write_tasks()
        if log:
            stream.wait(log.shim[0], S2MM, log.channel)
        for core, gate in gates.items():
            lock = stream.address(core.tile, COMPUTE.locks[gate])
            stream.commands.append(MaskPoll(lock, LOCK_VALUE.fields["value"].mask, 0))
        if tracing and trace:
            tracing.stop(stream, trace.shim)

    def metadata(self, instructions: bytes) -> Metadata:
        """What a `Runner` must know of the stream, once that is encoded."""
        fields = write_fields(to_words(instructions))  # a write's address word and value word
        parameters = []
        for each in self._graph.parameters:
            words = tuple(fields[command][1] for command in self._parameter_writes[each])
            parameters.append(Parameter("", each.name, each.type or "", each.default, words))
        return Metadata(
            len(self._graph.arguments),
            tuple(parameters),
            self._arrangement.logged,
            self._trace_bytes,
            fields[self._trace_start][0] if self._trace_bytes else 0,
        )

    def _write_parameters(self, core: Core, program: Program) -> None:
        """The last run ended only when the core was back at its gate, so nothing reads these."""
        for parameter, symbol in core.parameters.items():
            self._parameter_writes[parameter].append(len(self._stream.commands))
            self._stream.write(core.tile, program.symbols[symbol] - DATA_START, parameter.default)

    def _write_tasks(self) -> None:
        plumbing = self._arrangement.plumbing
        order = order_tasks(self._graph, plumbing)
        waited = {each for each in order if isinstance(each, Wait)}
        for step in order:
            channel = plumbing.channels[step.end]
            column, to_stream = channel.tile[0], step.end.produces
            if isinstance(step, Wait):
                self._stream.wait(column, to_stream, channel.number)
                continue
            self._stream.transfer(
                column,
                to_stream,
                channel.number,
                descriptor=_descriptor(to_stream, channel.number, step.number),
                buffer=step.buffer,
                offset=WORD_BYTES * step.piece.offset,
                repeats=step.piece.repeats,
                token=Wait(step.end, step.number) in waited,
                **step.piece.fields,
                **self._bus,
                **packet_fields(self._arrangement.packet_id(channel)),
            )

    def _receive_log(self, tap: Tap) -> None:
        (column, _), channel = tap
        descriptor, length = _descriptor(S2MM, channel, 0), self._arrangement.logged // WORD_BYTES
        self._stream.host_descriptor(
            column, descriptor, self._tap_array, 0, length=length, **self._bus
        )
        self._stream.start(tap.shim, S2MM, channel, descriptor, token=True)

    def _receive_trace(self, tap: Tap, size: int) -> None:
        """Two descriptors in a loop, since a shim channel cannot be stopped when a trace ends.

        Each run lets the channel begin one more of them. So it has room for `size` bytes at least,
        and never comes round to what the same run wrote. But where the trace shares a FIFO's
        wires it must never stall, so it goes round freely.
        """
        stream, (shim, channel) = self._stream, tap
        halves = [_descriptor(S2MM, channel, half) for half in (0, 1)]
        brake = {} if self._arrangement.hosts else {"acquire_lock": 0, "acquire_value": -1}
        for half, descriptor in enumerate(halves):
            stream.host_descriptor(
                shim[0],
                descriptor,
                self._tap_array,
                self._arrangement.logged + half * size,
                length=size // WORD_BYTES,
                next=halves[1 - half],
                **brake,
                **self._bus,
            )
        stream.lock(shim, 0, 1)
        self._trace_bytes, self._trace_start = size, len(stream.commands)
        stream.start(shim, S2MM, channel, halves[0])


def _descriptor(to_stream: bool, channel: int, task: int) -> int:
    """Each of a shim's channels has a descriptor for every place in its queue."""
    return TASK_QUEUE_DEPTH * SHIM.channel(to_stream, channel) + task % TASK_QUEUE_DEPTH
