"""One worker's core: what it needs, and its linked program."""

from collections.abc import Mapping
from functools import lru_cache

from aieplug.arch.devices import Tile
from aieplug.arch.registers import packet_header
from aieplug.design import core_code
from aieplug.design.body import (
    Acquire,
    Buffer,
    Call,
    FlushLog,
    Loop,
    Pointer,
    Scalar,
    assembled,
    walk,
)
from aieplug.design.core_code import Needs, Window, write_main
from aieplug.design.fifos import Worker
from aieplug.design.graph import Graph
from aieplug.design.linking import DATA_START, Layout, Library, ObjectFile, Program
from aieplug.design.memory import Block
from aieplug.design.rings import Plumbing, Ring, seen_from
from aieplug.errors import DesignError
from aieplug.log.layout import APPEND_FUNCTION, STATE_VARIABLE

LOG_PACKET_ID = 2
_DEFAULT_LOG = 2048


class Core:
    def __init__(
        self, graph: Graph, worker: Worker, tile: Tile, plumbing: Plumbing, traced: bool
    ) -> None:
        self.tile = tile
        steps = [step for step, _ in walk(worker.steps)]
        calls = [step for step in steps if isinstance(step, Call)]
        kernels = dict.fromkeys(call.kernel for call in calls)
        objects = [each for kernel in kernels for each in kernel.objects(graph.device.isa)]
        arguments = [each for call in calls for each in call.arguments]
        pointers = [each for each in arguments if isinstance(each, Pointer)]
        scalars = [each for each in arguments if isinstance(each, Scalar)]
        scalars += [x.offset for x in pointers] + [x.turns for x in steps if isinstance(x, Loop)]
        used = dict.fromkeys(x for scalar in scalars for x in scalar.terms if x.type)
        if any(each not in graph.parameters for each in used):
            raise DesignError(f"{worker.name} uses a parameter of another graph")
        self.parameters = {each: f"__parameter{n}" for n, each in enumerate(used)}
        buffers = dict.fromkeys(x.base for x in pointers if isinstance(x.base, Buffer))
        self.buffers = {each: f"__buffer{n}" for n, each in enumerate(buffers)}

        log = _DEFAULT_LOG * any(map(_prints, objects)) if worker.log is None else worker.log
        self.log = log + -log % core_code.LOG_UNIT
        flushes = 1 + sum(n for step, n in walk(worker.steps) if isinstance(step, FlushLog))
        self.logged = self.log * flushes

        # With no gate, a worker would begin the next run's work as soon as it could.
        waits = [x for x in steps if isinstance(x, Acquire) and not x.end.produces]
        first = next((x for x in steps if isinstance(x, Call) or x in waits), None)
        gated = self.parameters or traced or not isinstance(first, Acquire)
        self.gate = plumbing.new_lock(tile) if gated else None

        self._rings = {f"__fifo{n}": plumbing.rings[end] for n, end in enumerate(worker.ends)}
        windows = {}
        for end, (symbol, ring) in zip(worker.ends, self._rings.items(), strict=True):
            locks = [self._view(ring.tile)[1] + lock for lock in ring.locks[0]]
            taken, given = locks if end.produces else locks[::-1]
            windows[end] = Window(symbol, ring.depth, ring.stride, taken, given)
        gate = None if self.gate is None else self._view(tile)[1] + self.gate
        needs = Needs(windows, self.buffers, self.parameters, gate, self.log)
        main = assembled(write_main(worker, needs, graph.device.isa), graph.device.isa, "the body")

        self.blocks = {symbol: Block(repr(x.name), x.nbytes) for x, symbol in self.buffers.items()}
        if self.log:
            self.blocks[core_code.LOG] = Block("the log", self.log)
        flips = [f"{symbol}_flip" for symbol in self._rings]
        names = (*self._rings, *flips, *self.blocks, core_code.LOG_HEADER)
        try:
            self.layout = _layout((main, *objects), names, graph.library, worker.stack)
        except DesignError as error:
            raise type(error)(f"{worker.name}: {error}") from None

    def _view(self, tile: Tile) -> tuple[int, int]:
        view = seen_from(self.tile, tile)
        assert view
        return view

    def _addresses(self, ring: Ring) -> list[int]:
        return [self._view(ring.tile)[0] + address for address in ring.addresses]

    def link(self, blocks: Mapping[str, int]) -> Program:
        symbols = {symbol: DATA_START + address for symbol, address in blocks.items()}
        for symbol, ring in self._rings.items():
            first, *others = self._addresses(ring)
            symbols[symbol] = first
            if len(others) == 1:
                symbols[f"{symbol}_flip"] = first ^ others[0]
        if self.log:
            symbols[core_code.LOG_HEADER] = packet_header(LOG_PACKET_ID, 0, 0, 0)
        return _linked(self.layout, tuple(symbols.items()))


def _prints(code: ObjectFile) -> bool:
    names = STATE_VARIABLE, APPEND_FUNCTION
    return any(x.target in names for section in code.sections for x in section.relocations)


@lru_cache(64)
def _layout(
    objects: tuple[ObjectFile, ...],
    given: tuple[str, ...],
    library: Library | None,
    stack: int | None,
) -> Layout:
    return Layout(objects, given=given, library=library, stack_size=stack)


@lru_cache(64)
def _linked(layout: Layout, symbols: tuple[tuple[str, int], ...]) -> Program:
    return layout.link(dict(symbols))
