"""One worker's core: what it needs, and its linked program."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from aieplug.arch.devices import Tile
from aieplug.arch.registers import packet_header
from aieplug.design.body import (
    Acquire,
    Buffer,
    Call,
    FlushLog,
    Loop,
    Pointer,
    Scalar,
    Step,
    Variable,
    overhung,
    walk,
)
from aieplug.design.building import core_code
from aieplug.design.building.core_code import Needs, Window, write_main
from aieplug.design.building.plumbing import Plumbing, Ring
from aieplug.design.fifos import Worker
from aieplug.design.graph import Graph
from aieplug.design.linking import DATA_START, Layout, Library, ObjectFile, Program
from aieplug.design.linking.sources import assembled
from aieplug.design.memory import ALIGNMENT, Block, rounded
from aieplug.design.rings import OWN_TILE, View, seen_from
from aieplug.design.routing import LOG_PACKET_ID
from aieplug.errors import DesignError
from aieplug.log.layout import APPEND_FUNCTION, STATE_VARIABLE

_DEFAULT_LOG = 2048


class Core:
    """`parameters`, `buffers` and `blocks` go by the symbols that its assembly uses for them."""

    def __init__(
        self, graph: Graph, worker: Worker, tile: Tile, plumbing: Plumbing, traced: bool
    ) -> None:
        self.tile, isa = tile, graph.device.isa
        steps = [step for step, _ in walk(worker.steps)]
        kernels = dict.fromkeys(step.kernel for step in steps if isinstance(step, Call))
        objects = dict.fromkeys(each for kernel in kernels for each in kernel.objects(isa))
        libraries = dict.fromkeys(filter(None, [graph.library, *(x.library for x in kernels)]))
        parameters, buffers = _used_by(steps)
        if any(each not in graph.parameters for each in parameters):
            raise DesignError(f"{worker.name} uses a parameter of another graph")
        self.parameters = {each: f"__parameter{n}" for n, each in enumerate(parameters)}
        self.buffers = {each: f"__buffer{n}" for n, each in enumerate(buffers)}
        self._rings = {f"__fifo{n}": plumbing.rings[end] for n, end in enumerate(worker.ends)}

        log = _DEFAULT_LOG * any(map(_prints, objects)) if worker.log is None else worker.log
        self.log = rounded(log, core_code.LOG_UNIT)
        flushes = 1 + sum(n for step, n in walk(worker.steps) if isinstance(step, FlushLog))
        self.logged = self.log * flushes
        wide = overhung(worker.steps)
        self.blocks = {
            symbol: Block(repr(buffer.name), buffer.nbytes, ALIGNMENT * (buffer in wide))
            for buffer, symbol in self.buffers.items()
        }
        if self.log:
            self.blocks[core_code.LOG] = Block("the log", self.log)

        # With no gate, a worker would begin the next run's work as soon as it could.
        is_gated = parameters or traced or not _waits_for_input_first(steps)
        self.gate = plumbing.new_lock(tile) if is_gated else None

        main = assembled(write_main(worker, self._needs(worker), isa), isa, "the body")
        flips = [f"{symbol}_flip" for symbol in self._rings]
        names = (*self._rings, *flips, *self.blocks, core_code.LOG_HEADER)
        try:
            self.layout = _layout((main, *objects), names, tuple(libraries), worker.stack)
        except DesignError as error:
            raise type(error)(f"{worker.name}: {error}") from None

    def _needs(self, worker: Worker) -> Needs:
        windows = {}
        for end, (symbol, ring) in zip(worker.ends, self._rings.items(), strict=True):
            first_lock = self._view(ring).lock
            taken, given = (first_lock + x for x in ring.locks[0].of_sender(not end.produces))
            windows[end] = Window(symbol, ring.depth, ring.stride, taken, given)
        gate = None if self.gate is None else OWN_TILE.lock + self.gate
        return Needs(windows, self.buffers, self.parameters, gate, self.log)

    def _view(self, ring: Ring) -> View:
        view = seen_from(self.tile, ring.tile)
        assert view
        return view

    def link(self, blocks: Mapping[str, int]) -> Program:
        symbols = {symbol: DATA_START + address for symbol, address in blocks.items()}
        for symbol, ring in self._rings.items():
            first, *others = (self._view(ring).address + each for each in ring.addresses)
            symbols[symbol] = first
            if len(others) == 1:
                symbols[f"{symbol}_flip"] = first ^ others[0]
        if self.log:
            symbols[core_code.LOG_HEADER] = packet_header(LOG_PACKET_ID, 0, 0, 0)
        return _linked(self.layout, tuple(symbols.items()))


def _used_by(steps: Sequence[Step]) -> tuple[list[Variable], list[Buffer]]:
    """The run-time parameters and the buffers, in the order of their first use."""
    arguments = [each for step in steps if isinstance(step, Call) for each in step.arguments]
    pointers = [each for each in arguments if isinstance(each, Pointer)]
    scalars = [each for each in arguments if isinstance(each, Scalar)]
    scalars += [x.offset for x in pointers] + [x.turns for x in steps if isinstance(x, Loop)]
    parameters = dict.fromkeys(x for scalar in scalars for x in scalar.terms if x.type)
    buffers = dict.fromkeys(x.base for x in pointers if isinstance(x.base, Buffer))
    return list(parameters), list(buffers)


def _waits_for_input_first(steps: Sequence[Step]) -> bool:
    for step in steps:
        if isinstance(step, Call):
            return False
        if isinstance(step, Acquire) and not step.end.produces:
            return True
    return False


def _prints(code: ObjectFile) -> bool:
    names = STATE_VARIABLE, APPEND_FUNCTION
    return any(x.target in names for section in code.sections for x in section.relocations)


@lru_cache(64)
def _layout(
    objects: tuple[ObjectFile, ...],
    given: tuple[str, ...],
    libraries: tuple[Library, ...],
    stack: int | None,
) -> Layout:
    def library(name: str, isa: str) -> ObjectFile | None:
        return next(filter(None, (each(name, isa) for each in libraries)), None)

    return Layout(objects, given=given, library=library, stack_size=stack)


@lru_cache(64)
def _linked(layout: Layout, symbols: tuple[tuple[str, int], ...]) -> Program:
    return layout.link(dict(symbols))
