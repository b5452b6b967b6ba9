"""A profile as tables, which the terminal and the report both show."""

from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import median_low

from aieplug.arch.devices import Tile
from aieplug.profile import Profile, TileProfile
from aieplug.profile.hotspots import Hotspots, Routine, busiest_source, busy_cycles
from aieplug.profile.trace import UnitTrace
from aieplug.profile.views.table import Figure, Table, decimal, share
from aieplug.text import tile_name

MACS_ISSUED = (
    "Every lane of every vector multiply counts: padding too, and multiplies that a compiler "
    "uses to add, shift or convert."
)
_ADDRESSES_SHOWN = 3
_LONGEST_NAME = 48
_BUSY = "Busy is executing or stalled on memory; waiting is for locks, streams and the cascade."


class Place(str):
    """A cell that names some code, so that a page can link to it."""

    routine: Routine
    address: int | None


def place(text: str, routine: Routine, address: int | None = None) -> Place:
    cell = Place(text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "...")
    cell.routine, cell.address = routine, address
    return cell


def time_split(tile: TileProfile) -> dict[str, int]:
    """A core's cycles by state. A trace shows only some stalls, and the rest is "other"."""
    if tile.bundles is None and not tile.stalls:
        return {}
    split = {} if tile.bundles is None else {"compute": tile.bundles}
    split |= sorted(tile.stalls.items(), key=lambda item: item[0] != "memory")
    if (rest := (tile.cycles or 0) - sum(split.values())) > 0:
        split["other" if tile.bundles is None else "idle"] = rest
    return split


def _named(profile: Profile) -> list[tuple[str, TileProfile]]:
    return [(tile_name(tile), own) for tile, own in sorted(profile.tiles.items())]


def cores(profile: Profile) -> Table:
    splits = [(name, own, split) for name, own in _named(profile) if (split := time_split(own))]
    states = list(dict.fromkeys(state for *_, split in splits for state in split))
    rows = [
        (
            name,
            "" if own.cycles is None else own.cycles,
            *(_part(split[state], own.cycles) if state in split else "" for state in states),
        )
        for name, own, split in splits
    ]
    note = "Other is computing, or a stall that was not traced." if "other" in states else ""
    return Table("Cores: computing, and stalled by cause", ["tile", "cycles", *states], rows, note)


def _part(cycles: int, whole: int | None) -> object:
    return share(cycles, whole) if whole else cycles


def intervals(profile: Profile) -> Table:
    rows = [
        (name, len(spans), min(spans), median_low(spans), max(spans))
        for name, own in _named(profile)
        if (spans := own.intervals)
    ]
    headings = ["tile", "intervals", "least cycles", "median cycles", "most cycles"]
    return Table("From event 0 to event 1", headings, rows)


def channels(profile: Profile) -> Table:
    """The busiest first."""
    found = [(name, *each) for name, own in _named(profile) for each in own.channels.items()]
    found.sort(key=lambda each: -each[2].cycles.get("running", 0))
    states = "running", "lock", "stream"
    rows = [
        (
            name,
            label,
            channel.bytes,
            *(share(channel.cycles.get(x, 0), sum(channel.cycles.values())) for x in states),
        )
        for name, label, channel in found
    ]
    return Table("DMA channels", ["tile", "channel", "bytes", *states], rows)


def ports(profile: Profile) -> Table:
    rows = [
        (name, port, state, cycles, share(cycles, own.cycles))
        for name, own in _named(profile)
        for port, states in own.ports.items()
        for state, cycles in states.items()
    ]
    return Table("Switch ports", ["tile", "port", "state", "cycles", "share"], rows)


def traffic(profile: Profile) -> Table:
    rows = [
        (level, *moved, decimal(sum(moved) / profile.cycles if profile.cycles else None))
        for level, moved in profile.traffic.items()
    ]
    return Table("Data moved", ["level", "bytes read", "bytes written", "bytes/cycle"], rows)


def arithmetic(profile: Profile) -> Table:
    rows = [
        (types, count, decimal(count / profile.cycles if profile.cycles else None))
        for types, count in profile.macs.most_common()
    ]
    return Table(
        "Use of the vector multiplier", ["operands", "MACs issued", "a cycle"], rows, MACS_ISSUED
    )


def where(tiles: Mapping[Tile, int]) -> str:
    return ", ".join(map(tile_name, tiles)) if len(tiles) < 2 else f"{len(tiles)} cores"


def functions(spots: Hotspots) -> Table:
    whole = spots.busy
    rows = [
        (place(x.name, x), where(x.tiles), x.busy, share(x.busy, whole), x.waiting)
        for x in spots.routines
        if x.function.cycles
    ]
    headings = ["function", "on", "busy cycles", "share", "waiting cycles"]
    note = f"Cycles are summed over cores, without the functions called. {_BUSY}"
    return Table("Functions", headings, rows, note)


def loops(spots: Hotspots) -> Table:
    whole = spots.busy
    rows = []
    ranked = spots.loops()
    sources = [busiest_source(loop.lines) for _, loop in ranked]
    has_sources = any(sources)
    for (routine, loop), source in zip(ranked, sources, strict=True):
        row = [
            place(f"{loop.first:#x}", routine, loop.first),
            place(f"{routine.build}: {routine.name}" if routine.build else routine.name, routine),
            *[str(source or "")] * has_sources,
            loop.least_ii,
            Figure(loop.iteration),
        ]
        if whole:
            busy = share(busy_cycles(loop.lines), whole)
            row += [decimal(loop.measured_ii), loop.iterations or 0, busy]
        rows.append(row if whole else [*row, loop.busiest_slot or "", loop.bundles])
    rest = ["measured II", "iterations", "share"] if whole else ["busiest slot", "bundles"]
    note = (
        "II is cycles an iteration, calls left out: the least that the busiest slot allows, and "
        "as scheduled (~ by the longest path)."
    )
    if whole:
        note += " Measured II includes every stall."
    headings = ["loop", "function", *["line"] * has_sources, "least II", "II", *rest]
    return Table("Innermost loops", headings, rows, note)


def source_lines(spots: Hotspots) -> Table:
    whole = spots.busy
    rows = [
        (str(source), busy := busy_cycles(own), share(busy, whole), sum(x.waiting for x in own))
        for source, own in spots.source_lines()
    ]
    return Table("Source lines", ["line", "busy cycles", "share", "waiting cycles"], rows)


def traced_events(profile: Profile, tile: Tile | None = None) -> Iterator[Table]:
    for unit in profile.trace.units if profile.trace else ():
        if tile in (None, unit.tile):
            timed = unit.frames.pc is None
            rows = [
                (event, n, share(n, unit.frames.cycles) if timed else _hottest(unit, event))
                for event, n in unit.totals().items()
            ]
            title = f"Events of {unit.name}"
            yield Table(title, ["event", "cycles", "share" if timed else "most at"], rows)


def _hottest(unit: UnitTrace, event: str) -> str:
    ranked = Counter(unit.frames.addresses(unit.slots()[event])).most_common(_ADDRESSES_SHOWN)
    return ", ".join(f"{address:#x} ({cycles:,})" for address, cycles in ranked)
