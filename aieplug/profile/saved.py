"""A profile as plain data, ready for JSON. What was not measured is left out."""

from aieplug.arch.devices import Tile
from aieplug.profile import Profile, TileProfile
from aieplug.profile.hotspots import Routine, busy_cycles, hotspots
from aieplug.profile.microcode.report import Report, loop_report
from aieplug.profile.trace import UnitTrace

FORMAT_VERSION = 1  # rises when a field goes or changes its meaning; new fields may come freely


def profile_report(profile: Profile) -> Report:
    units = profile.trace.units if profile.trace else ()
    spots = hotspots(profile)
    lines = [
        {
            **source._asdict(),
            "bundles": sum(line.executions or 0 for line in own),
            "busy_cycles": busy_cycles(own),
            "waiting_cycles": sum(line.waiting for line in own),
        }
        for source, own in spots.source_lines()
    ]
    return _measured(
        format_version=FORMAT_VERSION,
        unit="cycles",
        cycles=profile.cycles,
        host_seconds=profile.host_seconds,
        column_shift=profile.trace.column_shift if profile.trace and units else None,
        tiles=[
            _tile(tile, own, [unit for unit in units if unit.tile == tile])
            for tile, own in sorted(profile.tiles.items())
        ],
        traffic={level: moved._asdict() for level, moved in profile.traffic.items()} or None,
        functions=list(map(_function, spots.routines)) or None,
        source_lines=lines or None,
        notes=[*spots.warnings, *profile.notes] or None,
    )


def _measured(**fields: object) -> Report:
    return {name: value for name, value in fields.items() if value is not None}


def _tile(tile: Tile, own: TileProfile, units: list[UnitTrace]) -> Report:
    channels = {
        name: {"bytes": each.bytes, "descriptors": each.descriptors, "cycles": dict(each.cycles)}
        for name, each in own.channels.items()
    }
    return _measured(
        column=tile[0],
        row=tile[1],
        bundles=own.bundles,
        cycles=own.cycles,
        intervals=list(own.intervals),
        stalls=dict(own.stalls) or None,
        ports=dict(own.ports) or None,
        channels=channels or None,
        loaded_bytes=own.loaded_bytes,
        stored_bytes=own.stored_bytes,
        macs=dict(own.macs) or None,
        modules=list(map(_unit, units)) or None,
    )


def _function(routine: Routine) -> Report:
    function = routine.function
    return {
        "name": function.name,
        "first": function.lines[0].address,
        "tiles": [
            {"column": column, "row": row, "busy_cycles": busy}
            for (column, row), busy in routine.tiles.items()
        ],
        "bundles": routine.bundles,
        "busy_cycles": routine.busy,
        "waiting_cycles": routine.waiting,
        "loops": [loop_report(loop) for loop in function.loops if loop.iterations],
        "counts": [
            {"address": line.address, "executions": line.executions, "cycles": line.cycles}
            for line in function.lines
            if line.cycles
        ],
    }


def _unit(unit: UnitTrace) -> Report:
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
