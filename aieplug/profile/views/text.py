"""A profile as text for a terminal."""

import textwrap

from aieplug.profile import Profile
from aieplug.profile.hotspots import hotspots
from aieplug.profile.views import tables
from aieplug.text import plain

_ROWS = 10  # of a ranking; JSON has the rest


def profile_text(profile: Profile) -> str:
    lines = []
    if profile.cycles is not None:
        lines.append(f"{profile.cycles:,} cycles")
    if profile.host_seconds is not None:
        lines.append(f"{profile.host_seconds * 1e3:,.3f} ms on the host")
    if profile.trace and profile.trace.column_shift:
        lines.append(f"The design's column 0 is the device's column {profile.trace.column_shift}.")
    spots = hotspots(profile)
    for table in (
        tables.cores(profile),
        tables.intervals(profile),
        tables.functions(spots).first(_ROWS),
        tables.loops(spots).first(_ROWS),
        tables.source_lines(spots).first(_ROWS),
        tables.channels(profile).first(_ROWS),
        tables.traffic(profile),
        tables.arithmetic(profile),
        tables.ports(profile),
        *tables.traced_events(profile),
    ):
        if table.rows:
            lines += ["", table.title, str(table), *textwrap.wrap(table.note, 80)]
    return "\n".join([*lines, *map(plain, [*spots.warnings, *profile.notes])])
