"""The top of the report: a few figures, and sentences that say where the time went."""

from collections import Counter
from collections.abc import Iterator
from statistics import median_low
from typing import NamedTuple

from aieplug.profile import Profile
from aieplug.profile.hotspots import Hotspots, busiest_source, busy_cycles
from aieplug.profile.microcode import Loop
from aieplug.profile.views.table import share
from aieplug.profile.views.tables import place, time_split
from aieplug.text import tile_name

Point = tuple[str, ...]  # a sentence in pieces, of which a `Place` becomes a link

_STALLS = {
    "memory": "stalled on memory banks",
    "lock": "waiting for locks",
    "stream": "waiting on streams",
    "cascade": "waiting on the cascade",
}


class Headline(NamedTuple):
    label: str
    value: str
    detail: str = ""


def size(count: float) -> str:
    for unit, scale in ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:,.0f} B"


def _duration(seconds: float) -> str:
    return (
        f"{seconds * 1e3:,.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:,.1f} \N{MICRO SIGN}s"
    )


def run_figures(profile: Profile) -> list[Headline]:
    figures = []
    cycles = profile.cycles
    if cycles:
        hertz = profile.design.device.clock_hz if profile.design else None
        time = f"{_duration(cycles / hertz)} at {hertz / 1e9:g} GHz" if hertz else ""
        figures.append(Headline("Cycles", f"{cycles:,}", time))
    if profile.host_seconds is not None:
        time = _duration(profile.host_seconds)
        figures.append(Headline("On the host", time, "from submission to completion"))
    cores = [tile for tile in profile.tiles.values() if tile.bundles is not None and tile.cycles]
    if cores:
        part = share(sum(x.bundles or 0 for x in cores), sum(x.cycles or 0 for x in cores))
        whose = f"{len(cores)} cores'" if len(cores) > 1 else "the core's"
        figures.append(Headline("Computing", part, f"of {whose} cycles"))
    if intervals := [each for tile in profile.tiles.values() for each in tile.intervals]:
        detail = f"median cycles, of {len(intervals):,}"
        figures.append(Headline("Event 0 to event 1", f"{median_low(intervals):,}", detail))
    if cycles and (macs := profile.macs.total()):
        figures.append(
            Headline("MACs issued", f"{macs / cycles:,.1f}", f"a cycle; {macs:,} in all")
        )
    if cycles and (host := sum(profile.traffic.get("host", ()))):
        figures.append(Headline("Host traffic", size(host), f"{host / cycles:,.2f} bytes a cycle"))
    return figures


def code_figures(spots: Hotspots) -> list[Headline]:
    functions = [routine.function for routine in spots.routines]
    counts = {
        "Functions": len(functions),
        "Bundles": sum(len(each.lines) for each in functions),
        "Loops": sum(len(each.loops) for each in functions),
        "Findings": sum(len(each.all_findings) for each in functions),
    }
    return [Headline(label, f"{count:,}") for label, count in counts.items()]


def run_points(profile: Profile) -> Iterator[Point]:
    cores = {tile: own for tile, own in profile.tiles.items() if own.cycles and time_split(own)}
    if cores:
        tile = max(sorted(cores), key=lambda x: cores[x].bundles or sum(cores[x].intervals))
        own = cores[tile]
        parts = [f"{share(own.bundles, own.cycles)} of its cycles computing"] if own.bundles else []
        if own.intervals and not parts:
            inside = share(sum(own.intervals), own.cycles)
            parts.append(f"{inside} of its cycles between events 0 and 1")
        parts += [
            f"{share(cycles, own.cycles)} {_STALLS.get(cause, f'stalled on {cause}')}"
            for cause, cycles in Counter(own.stalls).most_common(2 - len(parts))
            if cycles
        ]
        subject = "The busiest core, {}," if len(cores) > 1 else "Core {}"
        if parts:
            yield (f"{subject.format(tile_name(tile))} spends {' and '.join(parts)}.",)
    channels = [
        (channel.cycles.get("running", 0), tile, name, channel)
        for tile, own in profile.tiles.items()
        for name, channel in own.channels.items()
    ]
    if channels:
        running, tile, name, channel = max(channels, key=lambda each: each[0])
        yield (
            f"The busiest DMA channel, {name} of {tile_name(tile)}, runs for "
            f"{share(running, sum(channel.cycles.values()))} of the time "
            f"and moves {size(channel.bytes)}.",
        )


def code_points(spots: Hotspots) -> Iterator[Point]:
    if not (whole := spots.busy):
        return
    top = spots.routines[0]
    if len(spots.routines) > 1:
        yield "Function ", place(top.name, top), f" takes {share(top.busy, whole)} of busy cycles."
    for routine, loop in spots.loops()[:1]:
        source = busiest_source(loop.lines)
        yield (
            "The hottest inner loop, at ",
            place(f"{loop.first:#x}", routine, loop.first),
            f" ({source})" if source else "",
            f", takes {share(busy_cycles(loop.lines), whole)} of busy cycles: {loop_facts(loop)}.",
        )


def loop_facts(loop: Loop) -> str:
    facts = f"II {loop.iteration} cycles as scheduled"
    if not loop.is_innermost:
        return facts
    if loop.measured_ii:
        facts += f", {loop.measured_ii:,.1f} measured"
    if loop.busiest_slot:
        facts += f"; the {loop.busiest_slot} slot allows {loop.least_ii:,}"
    return facts
