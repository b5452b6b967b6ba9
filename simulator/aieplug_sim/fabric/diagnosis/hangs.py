"""Says who waits for what, down to the root, when a run cannot finish."""

from collections.abc import Sequence
from typing import NamedTuple

from aieplug.arch import registers as regs
from aieplug_sim.core.state import PAGE_BITS
from aieplug_sim.fabric.array.core_unit import pending_request
from aieplug_sim.fabric.array.names import actor_name, lock_name
from aieplug_sim.fabric.array.tile import Tiles
from aieplug_sim.fabric.engine.dma.records import Descriptor, Halt, Phase
from aieplug_sim.fabric.engine.records import Actor, Channel, Processor, Role, Wait

from .symbols import CoreSymbols
from .waits import WaitGraph, awaited_lock, holds_tokens, releasing_descriptors, uses_cascade

_MOST_LINES, _MOST_WARNINGS, _MOST_OTHERS = 12, 3, 2
_HALTS = {
    Halt.LOCK_UNAVAILABLE: "names a lock that the channel cannot reach",
    Halt.DESCRIPTOR_UNAVAILABLE: "is not one that the channel can use",
    Halt.DESCRIPTOR_INVALID: "is not marked valid",
    Halt.NO_TLAST: "was filled before TLAST came",
}
_WAITS = {
    Wait.IDLE: "has no task",
    Wait.NOTHING: "is running",
    Wait.DATA: "waits for data",
    Wait.ROOM: "waits for room on its stream",
    Wait.ROUTE: "sends on a stream that leads nowhere",
    Wait.ARBITER: "waits for another packet to end",
    Wait.COUNTS: "waits for its finish-on-TLAST counts to be read",
    Wait.PAUSED: "is paused",
    Wait.RESET: "has a task, but is held in reset",
    Wait.DONE: "has finished, and will not restart",
}
_CASCADE_WAITS = {
    Wait.DATA: "waits for data on the cascade",
    Wait.ROOM: "waits for room on the cascade",
}
_DEAD_ENDS = {
    Wait.LOCK: ", and nothing else releases it",
    Wait.DATA: ", and no route leads to it",
    Wait.ROOM: ", and nothing reads it",
}
# The states at which a chain of waits may end, the likeliest to be at fault first.
_ROOTS = [
    Wait.HALTED,
    Wait.PAUSED,
    Wait.RESET,
    Wait.COUNTS,
    Wait.ROUTE,
    Wait.NOTHING,
    Wait.DONE,
    *_DEAD_ENDS,
    *Wait,
]


class Cause(NamedTuple):
    chain: list[Actor]  # each waits for the next
    cycle: list[Actor]  # the end of the chain, if its last waits for one of these
    others: list[Actor]  # further suspects


def find_cause(graph: WaitGraph, starts: Sequence[Actor]) -> Cause:
    """Follow the waits to the likeliest actor that waits for no other, or else round a cycle."""
    chains = {start: [start] for start in starts}
    queue, roots = list(chains), []
    for actor in queue:
        blockers = [] if holds_tokens(actor) and actor in starts else graph.blockers(actor)
        if not blockers:
            roots.append(actor)
        for blocker in blockers:
            if blocker not in chains:
                chains[blocker] = [*chains[actor], blocker]
                queue.append(blocker)
    if roots:
        roots.sort(key=lambda actor: (_suspicion(actor), -len(chains[actor])))
        held_up = [actor for actor in queue if actor.wait == Wait.ARBITER]
        chain = chains[roots[0]]
        return Cause(chain, [], [each for each in held_up + roots if each not in chain])
    chain = [starts[0]]
    while (following := graph.blockers(chain[-1])[0]) not in chain:
        chain.append(following)
    return Cause(chain, chain[chain.index(following) :], [])


def _suspicion(root: Actor) -> int:
    """The lower, the likelier it is to be at fault."""
    return -1 if holds_tokens(root) else _ROOTS.index(root.wait)


class Diagnosis:
    def __init__(self, tiles: Tiles, symbols: CoreSymbols) -> None:
        self._tiles, self._partition, self._symbols = tiles, tiles.partition, symbols

    def explain(
        self, graph: WaitGraph, headline: str, awaited: Actor | None, warnings: list[str]
    ) -> str:
        """The root, then the waits that lead to it from the instruction stream's."""
        busy = [actor for actor in self._partition.actors if _is_busy(actor)]
        starts = busy if awaited is None else [awaited]
        if not starts:
            return "\n  ".join([headline, *warnings[: _MOST_LINES - 1]])
        chain, cycle, others = find_cause(graph, starts)
        if cycle:
            first = f"deadlock: {_listed(cycle)} wait for each other"
        else:
            first = self._describe_root(chain.pop())
        closing = [f"also, {self._describe_root(each)}" for each in others[:_MOST_OTHERS]]
        closing += [each for each in warnings if each != first][:_MOST_WARNINGS]
        waits = [self.describe(each) for each in chain if _is_busy(each) or each in cycle]
        room = _MOST_LINES - 2 - len(closing)
        if len(waits) > room:  # those nearest to the root matter most
            waits[1 : 2 - room] = [
                f"... {len(waits) - room + 1} more, each waiting for the next ..."
            ]
        return "\n  ".join([first, headline, *waits, *closing])

    def _describe_root(self, actor: Actor) -> str:
        if holds_tokens(actor):
            return (
                f"{actor_name(actor)} has finished a task, but its token cannot reach the firmware:"
                f" no route takes packets with id {actor.token_id} from that tile's control0 to a"
                " shim's south0"
            )
        return self.describe(actor) + _DEAD_ENDS.get(actor.wait, "")

    def describe(self, actor: Actor) -> str:
        name, state = actor_name(actor), _WAITS.get(actor.wait, "")
        if isinstance(actor, Processor):
            return self._describe_core(actor, state)
        if isinstance(actor, Channel):
            state = self._channel_state(actor, state)
        return f"{name} {state}"

    def _describe_core(self, core: Processor, state: str) -> str:
        name = actor_name(core)
        if core.wait == Wait.IDLE:
            return f"{name} is not enabled"
        if core.wait == Wait.LOCK:
            state = self._lock_wait(core, pending_request(core).second)
        elif core.wait in _CASCADE_WAITS and uses_cascade(core):
            state = _CASCADE_WAITS[core.wait]
        place = core.column, core.row
        symbols, unit = self._symbols[place], self._tiles[place].core_unit
        address = core.state.pc if core.wait == Wait.NOTHING else core.state.request_pc
        where = symbols.code(address)
        if core.wait == Wait.DONE:
            return f"{name} {state}: its program ended {where}"
        # Only a leaf's return address lies in another function. Chess takes locks in such leaves.
        caller = unit.core and symbols.function(unit.core.read_register("lr") - 1)
        if caller and caller != symbols.function(address):
            where += f", called from {caller}"
        return f"{name} {state}, {where}"

    def _channel_state(self, channel: Channel, state: str) -> str:
        descriptor = f"descriptor {channel.current}"
        if channel.wait == Wait.HALTED:
            return f"has halted: {descriptor} {_HALTS[channel.halt]}"
        if buffer := self._buffer(channel, channel.descriptor):
            descriptor += f" ({buffer})"
        if channel.wait == Wait.LOCK:
            return f"{self._lock_wait(channel, channel.descriptor.acquire_value)}, in {descriptor}"
        if channel.wait == Wait.IDLE and channel.moved:
            state += f" left: its last moved {4 * channel.moved} bytes by {descriptor}"
        if channel.wait == Wait.IDLE and channel.input.count:
            state += ", while data waits for it"
        if channel.phase > Phase.ACQUIRING:
            progress = f"{4 * channel.moved} of {4 * channel.descriptor.length} bytes"
            return f"{state}, after {progress} of {descriptor}"
        return state

    def _buffer(self, channel: Channel, descriptor: Descriptor) -> str | None:
        """Its name in the ELF of the tile's core, or of a neighbour."""
        place = channel.column, channel.row
        viewers = [each for each in self._tiles if self._tiles[each].registers is regs.COMPUTE]
        for viewer in sorted(viewers, key=lambda each: each != place):
            for page, seen in self._partition.data_pages(viewer).items():
                address = (page << PAGE_BITS) + 4 * descriptor.address
                if seen == place and (name := self._symbols[viewer].variable(address)):
                    return name
        return None

    def _lock_wait(self, actor: Actor, value: int) -> str:
        lock = awaited_lock(actor)
        name, index = lock_name(self._partition, lock), self._partition.lock_index(lock)
        # ELF files do not name locks, but a descriptor shows which buffer one guards.
        guarded = {
            self._buffer(channel, each) or ""
            for channel in self._partition.actors
            if isinstance(channel, Channel) and isinstance(actor, Processor)
            for each in releasing_descriptors(self._tiles, channel, index)
        } - {""}
        if guarded:
            name += f" (of {min(guarded)})"
        wanted = f"at least {-value}" if value < 0 else str(value)
        return f"waits for {name} to be {wanted}; it is {lock.value}"


def _is_busy(actor: Actor) -> bool:
    listens = actor.role in (Role.RELAY, Role.CONTROL) and actor.wait == Wait.DATA
    resting = listens or actor.role == Role.TRACE or actor.wait == Wait.IDLE
    return not resting or actor.input.count > 0 or holds_tokens(actor)


def _listed(cycle: list[Actor], most: int = 4) -> str:
    names = [actor_name(actor) for actor in sorted(cycle, key=lambda each: each.role)]
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} others"]
    return (
        f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else f"{names[0]} and itself"
    )
