"""Checks that a run's amounts of data agree, and orders the host's tasks.

A shim channel queues four tasks, so a fifth must wait for the first. The instruction stream does
one thing at a time, and would hang if it waited while another channel lacked work. So the run is
rehearsed on counts of items and words. The rehearsal has no more room than the array has, so an
order that finishes here finishes there.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aieplug.arch.registers import TASK_QUEUE_DEPTH
from aieplug.design.body import Acquire, Loop, Release, Step, walk
from aieplug.design.building.plumbing import Plumbing, Ring
from aieplug.design.fifos import End, Fifo, Link, Worker
from aieplug.design.graph import Graph
from aieplug.design.lowering import WORD_BYTES, Piece
from aieplug.errors import DesignError


class Task(NamedTuple):
    end: End
    number: int  # on its channel
    buffer: int
    piece: Piece
    phase: int


class Wait(NamedTuple):
    end: End
    number: int


def check_balance(graph: Graph, plumbing: Plumbing) -> None:
    """A run must leave every FIFO empty, or the next would begin with what was left."""
    released: Counter[End] = Counter()
    for worker in graph.workers:
        for step, times in walk(worker.steps):
            if isinstance(step, Release):
                released[step.end] += times * step.items
    moved: Counter[End] = Counter()
    for transfer in graph.transfers:
        moved[transfer.end] += WORD_BYTES * sum(piece.words for piece in transfer.pieces)

    def item_bytes(end: End) -> int:
        channel = plumbing.channels.get(end)
        return WORD_BYTES * sum(channel.words.values()) if channel else end.fifo.nbytes

    def amount(end: End) -> int:
        if isinstance(end.owner, Link):
            first = next(each for each in end.owner.ends if not each.produces)
            assert first.fifo.source
            return amount(first.fifo.source) // item_bytes(first) * item_bytes(end)
        return released[end] * item_bytes(end) if isinstance(end.owner, Worker) else moved[end]

    for fifo in graph.fifos:
        for sink in fifo.sinks:
            assert fifo.source and fifo.source.owner and sink.owner
            if (sent := amount(fifo.source)) != (taken := amount(sink)):
                raise DesignError(
                    f"in a run, {fifo.source.owner.name} puts {sent:,} bytes into {fifo.name!r}, "
                    f"but {sink.owner.name} takes {taken:,}, in items of {fifo.nbytes:,}. "
                    "They must agree: check the loops, releases and transfers"
                )


def order_tasks(graph: Graph, plumbing: Plumbing) -> list[Task | Wait]:
    tasks: dict[End, list[Task]] = {}
    for end, buffer, pieces, phase in graph.transfers:
        queue = tasks.setdefault(end, [])
        queue += [Task(end, len(queue) + x, buffer, each, phase) for x, each in enumerate(pieces)]
    phases = {transfer.phase for transfer in graph.transfers}
    if len(phases) > 1 or any(len(queue) > TASK_QUEUE_DEPTH for queue in tasks.values()):
        order = _Rehearsal(graph, plumbing, tasks).run()
    else:
        order = sorted((x for queue in tasks.values() for x in queue), key=lambda x: x.number)
    last = [Wait(end, len(tasks[end]) - 1) for end in sorted(tasks, key=lambda x: not x.produces)]
    waited = {each for each in order if isinstance(each, Wait)}
    return [*order, *(each for each in last if each not in waited)]


class _Queue:
    """A shim channel's tasks."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.waiting = deque(tasks)
        self.marks: list[int] = []  # the words moved when each started task is done
        self.awaited = -1


class _Rehearsal:
    def __init__(self, graph: Graph, plumbing: Plumbing, tasks: dict[End, list[Task]]) -> None:
        self._plumbing, self._tasks = plumbing, tasks
        self._queues = {end: _Queue(each) for end, each in tasks.items()}
        self._words = {end: channel.words for end, channel in plumbing.channels.items()}
        self._sent = dict.fromkeys((end.fifo for end in plumbing.channels), 0)
        # For each part of a ring: the items emptied, and the items filled.
        self._counts: dict[Ring, list[list[int]]] = {
            ring: [[0, 0] for _ in ring.parts] for ring in plumbing.distinct_rings
        }
        self._workers = {worker: self._work(worker.steps) for worker in graph.workers}
        self._order: list[Task | Wait] = []
        self._changes = 0

    def run(self) -> list[Task | Wait]:
        phases = sorted({task.phase for each in self._tasks.values() for task in each})
        while any(queue.waiting for queue in self._queues.values()):
            before = self._changes
            if len(phases) > 1 and self._finish(phases[0]):
                del phases[0]
                self._changes += 1
            for end, queue in self._queues.items():
                self._feed(end, queue, phases[0])
            for fifo in self._sent:
                self._move(fifo)
            stuck = {worker: next(work, None) for worker, work in self._workers.items()}
            if self._changes == before:
                waits = [f"{x.name} waits for {end.fifo.name!r}" for x, end in stuck.items() if end]
                raise DesignError(
                    f"the run cannot finish: {'; '.join(waits) or 'the FIFOs are full'}. "
                    "Deepen a FIFO, or acquire in the order in which the data comes"
                )
        return self._order

    def _done(self, end: End, number: int) -> bool:
        marks = self._queues[end].marks
        return number < len(marks) and self._sent[end.fifo] >= marks[number]

    def _wait(self, end: End, number: int) -> None:
        if number > self._queues[end].awaited:
            self._queues[end].awaited = number
            self._order.append(Wait(end, number))

    def _finish(self, phase: int) -> bool:
        if any(x.waiting and x.waiting[0].phase <= phase for x in self._queues.values()):
            return False
        drains = [Wait(x, len(queue.marks) - 1) for x, queue in self._queues.items() if queue.marks]
        drains = [each for each in drains if not each.end.produces]
        if finished := all(self._done(*each) for each in drains):
            for each in drains:
                self._wait(*each)
        return finished

    def _feed(self, end: End, queue: _Queue, phase: int) -> None:
        if not queue.waiting or queue.waiting[0].phase > phase:
            return
        if (oldest := len(queue.marks) - TASK_QUEUE_DEPTH) >= 0:
            if not self._done(end, oldest):
                return
            self._wait(end, oldest)
        task = queue.waiting.popleft()
        queue.marks.append(sum(queue.marks[-1:]) + task.piece.words)
        self._order.append(task)
        self._changes += 1

    def _allowed(self, end: End, part: int, fills: bool) -> int:
        """How many items of a ring's part may have been filled, or emptied, by now."""
        ring = self._plumbing.rings[end]
        emptied, filled = self._counts[ring][part]
        return emptied + ring.depth if fills else filled

    def _limit(self, end: End) -> int:
        """How many words a channel may have moved by now."""
        if end in self._queues:
            return sum(self._queues[end].marks[-1:])
        words = self._words[end]
        allowed = {part: self._allowed(end, part, not end.produces) for part in words}
        items = min(allowed.values())
        limit = items * sum(words.values())
        for part, count in words.items():
            if allowed[part] == items:
                break
            limit += count
        return limit

    def _move(self, fifo: Fifo) -> None:
        if (sent := min(map(self._limit, fifo.ends))) == self._sent[fifo]:
            return
        self._sent[fifo] = sent
        self._changes += 1
        for end in fifo.ends:
            if words := self._words[end]:
                items, rest = divmod(sent, sum(words.values()))
                for part, count in words.items():
                    rest -= count
                    counts = self._counts[self._plumbing.rings[end]][part]
                    counts[not end.produces] = items + (rest >= 0)

    def _work(self, steps: Sequence[Step]) -> Iterator[End]:
        """Yields the end that the worker waits for, each time that it must."""
        for step in steps:
            if isinstance(step, Loop):
                if any(isinstance(each, Acquire | Release) for each, _ in walk(step.steps)):
                    for _ in range(step.turns.constant):
                        yield from self._work(step.steps)
            elif isinstance(step, Acquire | Release):
                end, items = step
                (counts,) = self._counts[self._plumbing.rings[end]]
                if isinstance(step, Release):
                    counts[end.produces] += items
                    self._changes += 1
                    continue
                while counts[end.produces] + items > self._allowed(end, 0, end.produces):
                    yield end
