"""Orders a function's blocks, adds the jumps between them, and has them bundled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from aieplug.compiler.codegen.bundling.regions import Region, jump_timeline, setup_bundles
from aieplug.compiler.codegen.bundling.timeline import Placed, Timeline, laps
from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import Address, Block, Function, Kind, LoopReport, Op
from aieplug.compiler.codegen.machine.target import Target

_JUMPS = (Kind.CALL, Kind.BRANCH, Kind.RETURN)


@dataclass
class Bundle:
    placed: list[Placed] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    aligned: bool = False
    full_size: bool = False


def lay_out(function: Function) -> list[Bundle]:
    for block in function.blocks:
        if block.counter:
            _close_plain_loop(function, block)
    _simplify(function)
    ops = list(_with_jumps(function.blocks))
    targets = {
        goal.symbol
        for op in ops
        if isinstance(op, Op) and isinstance(goal := op.operands.get("target"), Address)
    }
    writer = _Writer(function.target, f".L{function.name}")
    for op in ops:
        if isinstance(op, Op):
            writer.add(op)
        elif op in targets:
            writer.label(op)
    return writer.bundles


def _close_plain_loop(function: Function, body: Block) -> None:
    """Schedules a hardware loop whose iterations do not overlap."""
    assert body.counter
    placed, length = Region(function.target, body.ops, Timeline(), Timeline()).schedule()
    length = max(length, 1)
    repeated = [
        x._replace(time=x.time + lap * length) for lap in range(laps(length)) for x in placed
    ]
    if body.obstacle:
        report = LoopReport(function.name, body.counter.line, length, 1, 1, 0, body.obstacle)
        function.reports.append(report)
    body.ops = [Op((), {}, kind=Kind.LOOP, timeline=Timeline(repeated, 0, length))]
    body.successors = body.successors[1:]


def _simplify(function: Function) -> None:
    """Skips empty blocks, and joins those that always follow each other."""
    entry = function.blocks[0]
    for block in function.blocks:
        for index, successor in enumerate(block.successors):
            seen = set()
            while not successor.ops and successor not in seen:
                seen.add(successor)
                successor = successor.successors[0]
            block.successors[index] = successor
    reached, pending = {entry}, [entry]
    while pending:
        new = set(pending.pop().successors) - reached
        reached |= new
        pending += new
    function.blocks = [block for block in function.blocks if block in reached]
    arrivals = {block: len(before) for block, before in function.predecessors().items()}
    for block in function.blocks:
        while (
            block in reached and len(block.successors) == 1 and arrivals[block.successors[0]] == 1
        ):
            [following] = block.successors
            block.ops, block.successors = block.ops + following.ops, following.successors
            reached.remove(following)
    function.blocks = [block for block in function.blocks if block in reached]


def _with_jumps(blocks: Sequence[Block]) -> Iterator[Op | str]:
    """The instructions in their final order, each block after its name."""
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        yield block.name
        successors = block.successors
        if len(successors) == 2:
            *ops, branch = block.ops
            negated = successors[0] is following
            mnemonic, goal = "jz" if negated else "jnz", Address(successors[negated].name)
            yield from (*ops, branch.but({"target": goal}, mnemonics=(mnemonic,)))
            successors = [successors[not negated]]
        else:
            yield from block.ops
        if successors and successors[0] is not following:
            yield moves.simple(("j",), {"target": Address(successors[0].name)}).but(
                kind=Kind.BRANCH
            )


class _Writer:
    def __init__(self, target: Target, prefix: str) -> None:
        self._target, self._prefix = target, prefix
        self.bundles: list[Bundle] = []
        self._next = Bundle(aligned=True)
        self._pending: list[Op] = []
        self._above = Timeline()

    def label(self, name: str) -> None:
        self._flush(Timeline())
        self._next.labels.append(name)
        self._next.aligned = True

    def add(self, op: Op) -> None:
        if op.timeline:
            self._loop(op.timeline)
        elif op.kind in _JUMPS:
            self._flush(jump_timeline(self._target, op))
            self._next.aligned = op.kind == Kind.CALL
        else:
            self._pending.append(op)

    def _loop(self, timeline: Timeline) -> None:
        first, last = (f"{self._prefix}.{end}{len(self.bundles)}" for end in ("loop", "last"))
        if timeline.period:
            self._pending += [
                moves.constant("ls", Address(first)),
                moves.constant("le", Address(last)),
            ]
        self._flush(timeline)
        if timeline.period:
            start, period = timeline.start, timeline.period
            self._next.labels.append(first)
            self._next.aligned = True
            self._write(timeline.between(start, start + period), start, period)
            self.bundles[-1].labels.append(last)
            self.bundles[-1].aligned = True
            for bundle in self.bundles[-1 - setup_bundles(self._target) :]:
                bundle.full_size = True
        self._above = timeline

    def _flush(self, below: Timeline) -> None:
        placed, length = Region(self._target, self._pending, self._above, below).schedule()
        self._write(placed, 0, length)
        self._pending, self._above = [], Timeline()

    def _write(self, placed: Sequence[Placed], start: int, length: int) -> None:
        if length:
            bundles = [self._next, *(Bundle() for _ in range(length - 1))]
            for each in placed:
                bundles[each.time - start].placed.append(each)
            self.bundles += bundles
            self._next = Bundle()
