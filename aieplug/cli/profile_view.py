"""A `Profile` as terminal tables, and as JSON."""

from __future__ import annotations

from statistics import median_low
from typing import TYPE_CHECKING

import click

from aieplug.cli.terminal import plain, print_table, tile_name
from aieplug.profile import Profile

if TYPE_CHECKING:
    from aieplug.profile.trace import UnitTrace

_ADDRESSES_SHOWN = 3


def profile_report(profile: Profile) -> dict[str, object]:
    """What was not measured is left out."""
    units = profile.trace.units if profile.trace else ()
    tiles = [
        _measured(
            column=column,
            row=row,
            bundles=tile.bundles,
            cycles=tile.cycles,
            intervals=list(tile.intervals),
            stalls=dict(tile.stalls) or None,
            ports=dict(tile.ports) or None,
            modules=[_unit_report(unit) for unit in units if unit.tile == (column, row)] or None,
        )
        for (column, row), tile in sorted(profile.tiles.items())
    ]
    return _measured(
        unit="cycles",
        cycles=profile.cycles,
        host_seconds=profile.host_seconds,
        column_shift=profile.trace.column_shift if profile.trace and units else None,
        tiles=tiles,
        notes=list(profile.notes) or None,
    )


def _measured(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _unit_report(unit: UnitTrace) -> dict[str, object]:
    addresses = {
        event: [{"address": address, "cycles": cycles} for address, cycles in places.items()]
        for event, slot in unit.slots().items()
        if (places := unit.frames.addresses(slot))
    }
    return _measured(
        module=unit.module.label,
        mode=unit.frames.mode.name.lower().replace("_", "-"),
        events=unit.totals(),
        addresses=addresses or None,
    )


def print_profile(profile: Profile) -> None:
    if profile.cycles is not None:
        click.echo(f"{profile.cycles:,} cycles")
    if profile.host_seconds is not None:
        click.echo(f"{profile.host_seconds * 1e3:,.3f} ms on the host")
    if profile.trace and profile.trace.column_shift:
        click.echo(f"The design's column 0 is the device's column {profile.trace.column_shift}.")
    tiles = [(tile_name(place), tile) for place, tile in sorted(profile.tiles.items())]
    print_table(
        ["tile", "bundles"],
        [(name, tile.bundles) for name, tile in tiles if tile.bundles is not None],
    )
    print_table(
        ["tile", "intervals", "least cycles", "median cycles", "most cycles"],
        [
            (name, len(spans), min(spans), median_low(spans), max(spans))
            for name, tile in tiles
            if (spans := tile.intervals)
        ],
    )
    print_table(
        ["tile", "stalled on", "cycles", "share"],
        [
            (name, cause, cycles, _share(cycles, tile.cycles))
            for name, tile in tiles
            for cause, cycles in tile.stalls.items()
        ],
    )
    print_table(
        ["tile", "port", "state", "cycles", "share"],
        [
            (name, port, state, cycles, _share(cycles, tile.cycles))
            for name, tile in tiles
            for port, states in tile.ports.items()
            for state, cycles in states.items()
        ],
    )
    for unit in profile.trace.units if profile.trace else ():
        _print_unit(unit)
    for note in profile.notes:
        click.echo(plain(note))


def _print_unit(unit: UnitTrace) -> None:
    timed = unit.frames.pc is None
    slots = unit.slots()
    print_table(
        [f"{unit.module.label} {tile_name(unit.tile)}", "cycles", "share" if timed else "most at"],
        [
            (
                event,
                cycles,
                _share(cycles, unit.frames.cycles) if timed else _hottest(unit, slots[event]),
            )
            for event, cycles in unit.totals().items()
        ],
    )


def _hottest(unit: UnitTrace, slot: int) -> str:
    ranked = sorted(unit.frames.addresses(slot).items(), key=lambda item: -item[1])
    return ", ".join(f"{address:#x} ({cycles:,})" for address, cycles in ranked[:_ADDRESSES_SHOWN])


def _share(part: int, whole: int | None) -> str:
    return f"{part / whole:6.1%}" if whole else ""
