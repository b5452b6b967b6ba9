"""A dataflow graph, as its author describes it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from aieplug.arch.devices import Device, Tile
from aieplug.backend import chosen_device
from aieplug.design.body import Scalar, Variable, record
from aieplug.design.fifos import End, Fifo, Link, Port, Worker
from aieplug.design.linking import Library
from aieplug.design.lowering import LARGEST_ARRAY, Piece, host_pieces
from aieplug.design.patterns import Pattern, Shape, Shaped, checked_order, whole
from aieplug.design.tracing import EVENTS, Tracing
from aieplug.errors import DesignError
from aieplug.formats.containers.built import BuiltDesign
from aieplug.formats.streams.parameters import RESERVED_NAMES, scalar_bits


class Argument(Shaped):
    """One of the arrays that `Runner.run` takes."""


class Transfer(NamedTuple):
    end: End
    buffer: int
    pieces: Sequence[Piece]
    phase: int


class Graph:
    """Workers on cores, the FIFOs between them, and the host's transfers in one run.

    `device` is by default the attached board's, and NPU1 on the simulator.
    `columns` limits the width. `library` supplies symbols that no kernel's code defines.
    """

    def __init__(
        self,
        device: str | Device | None = None,
        *,
        columns: int | None = None,
        library: Library | None = None,
    ) -> None:
        self.device = chosen_device(device)
        widest = self.device.dma_columns
        what = f"the number of columns on {self.device.name}"
        self.columns = widest if columns is None else whole(columns, what, 1, widest)
        self.library = library
        self.arguments: list[Argument] = []
        self.parameters: list[Variable] = []
        self.fifos: list[Fifo] = []
        self.workers: list[Worker] = []
        self.links: list[Link] = []
        self.ports: list[Port] = []
        self.transfers: list[Transfer] = []
        self.tracing: Tracing | None = None
        self._phase = 0

    def argument(self, shape: Shape, dtype: DTypeLike, *, name: str | None = None) -> Argument:
        """The next of the arrays that a run takes."""
        array = Argument(name or f"argument {len(self.arguments)}", shape, dtype)
        whole(array.nbytes, f"the size in bytes of {array.name!r}", 1, LARGEST_ARRAY)
        self.arguments.append(array)
        return array

    def parameter(self, name: str, default: Any = 0, dtype: DTypeLike = np.int32) -> Scalar:
        """A number for kernels and loops, which `Runner.run(..., name=value)` sets."""
        if not isinstance(name, str):
            raise DesignError(f"a parameter's name is text, not {name!r}")
        if name in RESERVED_NAMES or any(name == each.name for each in self.parameters):
            raise DesignError(f"the name {name!r} is taken, by Runner.run or another parameter")
        kind = Shaped(name, 1, dtype).dtype.name
        self.parameters.append(
            Variable(name, kind, scalar_bits(default, kind, f"parameter {name!r}"))
        )
        return Scalar({self.parameters[-1]: 1})

    def fifo(
        self,
        shape: Shape,
        dtype: DTypeLike,
        depth: int = 2,
        *,
        name: str | None = None,
        packet: bool = False,
    ) -> Fifo:
        """Each end has room for `depth` items. With `packet`, its route is packet-switched."""
        self.fifos.append(Fifo(self, name or f"fifo{len(self.fifos)}", shape, dtype, depth, packet))
        return self.fifos[-1]

    def worker(
        self,
        body: Callable[..., object],
        *arguments: object,
        tile: Tile | None = None,
        name: str | None = None,
        log: int | None = None,
        stack: int | None = None,
    ) -> Worker:
        """Give a core `body(*arguments)` as its share of each run.

        `log` is the size of its printf buffer in bytes: by default 2,048 if a kernel prints, and 0
        for none. `stack` overrides the size that the linker finds.
        """
        if not callable(body):
            raise DesignError(f"a worker's body is a function, not a {type(body).__name__}")
        log = None if log is None else whole(log, "the size of a log", 0)
        stack = None if stack is None else whole(stack, "the size of a stack", 0)
        worker = Worker(name or f"worker {len(self.workers)}", tile, log, stack)
        worker.steps = record(worker, self.device.isa, body, arguments)
        self.workers.append(worker)
        return worker

    def fill(
        self, fifo: Fifo, array: Argument, read: Pattern | None = None, *, column: int | None = None
    ) -> None:
        """Send an array, or the part that a pattern visits, after the FIFO's earlier fills."""
        self._check_own(fifo, array)
        known = fifo.source if fifo.source and isinstance(fifo.source.owner, Port) else None
        self._transfer(known or fifo.producer(), array, read, column)

    def drain(
        self,
        fifo: Fifo,
        array: Argument,
        write: Pattern | None = None,
        *,
        column: int | None = None,
    ) -> None:
        """Receive into an array, or into the part that a pattern visits, after earlier drains."""
        self._check_own(fifo, array)
        known = next((end for end in fifo.sinks if isinstance(end.owner, Port)), None)
        self._transfer(known or fifo.consumer(), array, write, column)

    def wait(self) -> None:
        """Hold back later transfers until the drains so far are done, so that they can be read."""
        self._phase += 1

    def trace(
        self,
        size: int = 1 << 18,
        *,
        workers: Sequence[Worker] | None = None,
        events: Sequence[str] = EVENTS,
    ) -> None:
        """Record up to eight events of these workers' cores, by default all, in `size` bytes."""
        self.tracing = Tracing(self.device, size, workers, events)

    def build(self) -> BuiltDesign:
        """Place, allocate, link and route. What does not fit raises `DesignError`."""
        from aieplug.design.building import build

        return build(self)

    def _check_own(self, fifo: Fifo, array: Argument) -> None:
        if not any(array is x for x in self.arguments) or not any(fifo is x for x in self.fifos):
            raise DesignError("a transfer needs a FIFO and then an argument that this graph made")

    def _transfer(
        self, end: End, array: Argument, pattern: Pattern | None, column: int | None
    ) -> None:
        if end.owner is None:
            name = f"the {'fill' if end.produces else 'drain'} of {end.fifo.name!r}"
            self.ports.append(Port(name, None if column is None else (column, 0)))
            end.attach(self.ports[-1])
        elif column is not None and end.owner.tile != (column, 0):
            raise DesignError(f"{end.owner.name} has one column: name it in the first transfer")
        pattern = checked_order(pattern) or Pattern(array.size)
        pattern.check_inside(array.size, repr(array.name))
        pieces = host_pieces(pattern, array.dtype.itemsize)
        self.transfers.append(Transfer(end, self.arguments.index(array), pieces, self._phase))
