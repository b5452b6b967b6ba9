"""The HTML report: one page that needs no other file and no network.

Each module works out one section, and the templates in `assets` lay them out. In the page's order
they are summary.py, array_map.py, lanes.py (the timeline), roofline_card.py and listings.py.
"""

import base64
import hashlib
import html
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from aieplug.log import Log, Record
from aieplug.profile import Profile
from aieplug.profile.hotspots import Hotspots, analysis_hotspots, design_code, hotspots
from aieplug.profile.microcode import Analysis
from aieplug.profile.microcode.code import SUPPORT_CODE
from aieplug.profile.page import summary
from aieplug.profile.page.array_map import array_map
from aieplug.profile.page.lanes import lanes
from aieplug.profile.page.listings import Listings
from aieplug.profile.page.roofline_card import roofline_card
from aieplug.profile.views import tables
from aieplug.profile.views.analysis import comparisons
from aieplug.profile.views.table import Share, cell_text, share
from aieplug.text import plain_lines, tile_name

_RECORDS_AT_EACH_END = 1000
_ROWS = 200  # of a ranking


def run_page(
    title: str | None,
    origin: str,
    profile: Profile | None,
    warnings: Sequence[str],
    log: Log | None = None,
) -> str:
    """`origin` is such as "a run on sim"."""
    if profile is None:
        notes = ["run with profile=True to see where the time goes"]
        return _render(title or "Result", origin, Hotspots(), warnings, notes=notes, log=log)
    is_counted = any(tile.programs for tile in profile.tiles.values())
    spots = hotspots(profile) if is_counted else design_code(profile).without(SUPPORT_CODE)
    warnings = list(warnings)
    timeline = lanes(profile, warnings)
    array = array_map(profile, spots)
    if array:
        origin += f" \N{MIDDLE DOT} {array.device.name.upper()}"
    return _render(
        title or "Profile",
        origin,
        spots,
        warnings,
        log=log,
        notes=profile.notes,
        figures=summary.run_figures(profile),
        points=list(summary.run_points(profile)),
        array=array,
        timeline=timeline,
        roofline=roofline_card(profile),
        data=[tables.traffic(profile), tables.arithmetic(profile), tables.channels(profile)],
    )


def analysis_page(title: str, builds: Sequence[Analysis], hidden: tuple[str, ...]) -> str:
    """Functions whose names begin with one of `hidden` are left out."""
    spots = analysis_hotspots(builds).without(hidden)
    figures = summary.code_figures(spots)
    pairs = [table for _, table in comparisons(builds, hidden)] if len(builds) > 1 else []
    return _render(title, "microcode analysis", spots, (), figures=figures, comparisons=pairs)


def framed(page: str, tall: bool) -> str:
    """For a notebook: the frame keeps the page's styles, names and script to itself."""
    return (
        f'<iframe title="aieplug report" sandbox="allow-scripts" srcdoc="{html.escape(page)}" '
        f'style="width:100%;height:{760 if tall else 300}px;border:1px solid #8884;'
        'border-radius:8px;resize:vertical"></iframe>'
    )


def _render(
    title: str,
    origin: str,
    spots: Hotspots,
    warnings: Sequence[str],
    *,
    log: Log | None = None,
    points: Sequence[summary.Point] = (),
    **parts: object,
) -> str:
    environment = _environment()
    script = _asset("script.js")
    optional = "notes", "figures", "array", "timeline", "roofline", "data", "comparisons"
    rankings = tables.functions(spots), tables.loops(spots), tables.source_lines(spots)
    return environment.get_template("page.html").render(
        dict.fromkeys(optional, ()) | parts,
        title=title,
        origin=origin,
        points=[*points, *summary.code_points(spots)],
        warnings=list(dict.fromkeys([*warnings, *spots.warnings])),
        hot=[table.first(_ROWS) for table in rankings if table.rows],
        listings=Listings(spots),
        log=_ends(log) if log else (),
        style=_asset("style.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _ends(log: Log) -> list[Record]:
    left_out = len(log) - 2 * _RECORDS_AT_EACH_END
    if left_out <= 0:
        return list(log)
    gap = Record(None, f"records left out of this page: {left_out:,}", "dropped")
    return [*log[:_RECORDS_AT_EACH_END], gap, *log[-_RECORDS_AT_EACH_END:]]


def _shown(value: object) -> object:
    """Every value is then escaped. Control codes, which could reorder text, are spelled out."""
    if isinstance(value, Markup):
        return value
    return plain_lines(value) if isinstance(value, str) else cell_text(value)


def _asset(name: str) -> Markup:
    environment = _environment()
    assert environment.loader
    return Markup(environment.loader.get_source(environment, name)[0])


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"tile": tile_name, "hex": hex}
    environment.globals |= {"share": share, "loop_facts": summary.loop_facts}
    environment.tests["link"] = lambda cell: isinstance(cell, tables.Place)
    environment.tests["share"] = lambda cell: isinstance(cell, Share)
    return environment
