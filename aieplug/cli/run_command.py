"""`aieplug run`."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from aieplug.cli.files import check_targets, file_content, open_buffers, replace_files
from aieplug.cli.terminal import cycle_progress, plain, print_json, print_table, tile_name
from aieplug.errors import UsageError
from aieplug.formats.parameters import resolve_parameters
from aieplug.profile import Profile
from aieplug.runner import Runner


def run_design(
    design: Path,
    buffers: Sequence[str],
    insts: Path | None,
    kernel: str | None,
    parameters: Sequence[str],
    runs: int,
    timeout: float | None,
    profile: bool,
    checks: bool,
    elfs: Sequence[Path],
    backend: str | None,
    as_json: bool,
) -> None:
    with Runner(design, insts, kernel=kernel, elfs=elfs, backend=backend, checks=checks) as runner:
        options: dict[str, Any] = parse_parameters(parameters, runner)
        options |= {"profile": profile, "timeout": ... if timeout is None else timeout}
        opened = open_buffers(buffers, runner.buffer_uses)
        check_targets(opened, runner.design.files)
        warnings: dict[str, None] = {}
        start = time.perf_counter()
        with cycle_progress() as progress:
            for _ in range(runs):
                result = runner.run(*(each.array for each in opened), progress=progress, **options)
                warnings |= dict.fromkeys(result.warnings)
        seconds = time.perf_counter() - start
    outputs = {each.target: file_content(each.array, each.target) for each in opened if each.target}
    replace_files(outputs)

    if as_json:
        print_json(
            {
                "backend": result.backend,
                "seconds": seconds,
                "outputs": list(map(str, outputs)),
                "warnings": list(warnings),
                "profile": result.profile and _profile_report(result.profile),
            }
        )
        return
    for warning in warnings:
        click.echo(f"Warning: {plain(warning)}", err=True)
    written = ", ".join(map(plain, outputs)) or "nothing"
    click.echo(f"Ran on {result.backend} in {seconds:.2f} s, and wrote {written}.")
    if result.profile:
        _print_profile(result.profile, runner.design.device.clock_hz)


def parse_parameters(settings: Sequence[str], runner: Runner) -> dict[str, int]:
    """Values by full name, which cannot be taken for one of `run`'s own options."""
    values = {}
    for setting in settings:
        name, _, value = (part.strip() for part in setting.rpartition("="))
        if name in values:
            raise UsageError(f"parameter {name!r} is given twice")
        try:
            values[name] = int(value, 16 if "0x" in value.lower() else 10)
        except ValueError:
            raise UsageError(f"a parameter is set as NAME=INTEGER, not {setting!r}") from None
    resolved = resolve_parameters(runner.design.parameters, values)
    return {each.full_name: value for each, value in resolved.items()}


def _profile_report(profile: Profile) -> dict[str, object]:
    tiles = [
        {"column": column, "row": row, "bundles": tile.bundles, "intervals": list(tile.intervals)}
        for (column, row), tile in sorted(profile.tiles.items())
    ]
    return {"cycles": profile.cycles, "tiles": tiles}


def _print_profile(profile: Profile, clock_hz: int) -> None:
    microseconds = profile.cycles / clock_hz * 1e6
    click.echo(f"{profile.cycles:,} cycles: {microseconds:,.1f} us at {clock_hz // 10**6:,} MHz.")
    print_table(
        ("Tile", "Bundles", "Intervals", "Cycles in them"),
        (
            (tile_name(place), tile.bundles, len(tile.intervals), sum(tile.intervals))
            for place, tile in sorted(profile.tiles.items())
        ),
    )
