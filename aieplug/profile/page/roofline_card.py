"""The report's roofline: a line of advice, the limits, and the plot if matplotlib is there."""

from typing import NamedTuple

from markupsafe import Markup

from aieplug.errors import UsageError
from aieplug.profile import Profile
from aieplug.profile.roofline import DesignPoint, pictures, plot
from aieplug.profile.roofline.advice import RESOURCES
from aieplug.profile.views.table import Table, decimal, share
from aieplug.profile.views.tables import MACS_ISSUED


class Card(NamedTuple):
    advice: str
    limits: Table
    picture: Markup | None


def roofline_card(profile: Profile) -> Card | None:
    try:
        point = DesignPoint.of_run(profile, "This run")
    except UsageError:  # nothing was counted, as on a board
        return None
    rows = [
        (
            RESOURCES[name],
            decimal(point.intensity(name) or None if name in point.traffic else None),
            round(cycles),
            share(cycles, point.cycles),
        )
        for name, cycles in point.limits.items()
    ]
    note, picture = MACS_ISSUED, None
    if not point.macs:
        note = "With no vector multiplies, this run has no point to plot."
    elif pictures.can_plot():
        picture = _inline(pictures.rendered(plot(point), "svg").decode())
    else:
        note += f" There is no picture, as {pictures.NEEDS_EXTRA}"
    headings = ["limit", "MACs/byte", "cycles at its peak", "share of the run"]
    return Card(point.advice, Table(f"Limits on {point.roof}", headings, rows, note), picture)


def _inline(svg: str) -> Markup:
    for name, colour in pictures.THEME.items():
        svg = svg.replace(colour, f"var(--{name})")
    return Markup(svg[svg.index("<svg") :])
