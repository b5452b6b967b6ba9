"""`aieplug run`."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from aieplug.backend import SIMULATOR
from aieplug.cli.files import Buffer, check_targets, file_content, open_buffers
from aieplug.cli.log_command import log_report
from aieplug.cli.terminal import cycle_progress, plain, print_json
from aieplug.errors import Error, Unfinished, UsageError
from aieplug.formats.output import replace_files
from aieplug.formats.parameters import resolve_parameters
from aieplug.log import Log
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
    report: Path | None,
    perfetto: Path | None,
    roofline: Path | None,
    log: str | None,
    trace: str | None,
    replay: bool,
    checks: bool,
    elfs: Sequence[Path],
    backend: str | None,
    as_json: bool,
) -> None:
    with Runner(design, insts, kernel=kernel, elfs=elfs, backend=backend, checks=checks) as runner:
        options: dict[str, Any] = parse_parameters(parameters, runner)
        profile = bool(profile or report or perfetto or roofline)
        options |= {"profile": profile, "timeout": runner.timeout if timeout is None else timeout}
        opened = open_buffers(buffers, runner.buffer_uses)
        check_targets(opened, [*runner.design.files, *elfs], [report, perfetto, roofline])
        if roofline:
            _check_roofline(roofline, runner)
        for name, place in ("log", log), ("trace", trace):
            options[name] = None if place is None else _bytes_at(name, place, opened)
        logs: list[Log] = []
        warnings: dict[str, None] = {}
        start = time.perf_counter()
        with _explaining(logs, replay), cycle_progress() as progress:
            for _ in range(runs):
                result = runner.run(*(each.array for each in opened), progress=progress, **options)
                warnings |= dict.fromkeys(result.warnings)
                logs += [result.log] if result.log else []
        seconds = time.perf_counter() - start
    outputs = {each.target: file_content(each.array, each.target) for each in opened if each.target}
    if perfetto and result.profile:
        from aieplug.profile.timeline import perfetto_timeline

        remarks: list[str] = []
        outputs[perfetto] = perfetto_timeline(result.profile, remarks).encode()
        warnings |= dict.fromkeys(remarks)
    point = None
    if roofline:
        from aieplug.profile.roofline import DesignPoint, pictures

        point = DesignPoint.of_run(result, design.name)
        figure = pictures.plot(point)
        outputs[roofline] = pictures.rendered(figure, pictures.picture_format(roofline))
    if report:
        outputs[report] = replace(result, warnings=list(warnings)).report(design.name).encode()
    replace_files(outputs)

    if as_json:
        print_json(
            {
                "backend": result.backend,
                "seconds": seconds,
                "outputs": list(map(str, outputs)),
                "warnings": list(warnings),
                "logs": list(map(log_report, logs)),
                "profile": result.profile and _profile_report(result.profile),
                **({"roofline": point.report()} if point else {}),
            }
        )
        return
    for each in logs:
        click.echo(str(each))
    for warning in warnings:
        click.echo(f"Warning: {plain(warning)}", err=True)
    written = ", ".join(map(plain, outputs)) or "nothing"
    click.echo(f"Ran on {result.backend} in {seconds:.2f} s, and wrote {written}.")
    if result.profile:
        click.echo(str(result.profile))
    if point:
        click.echo(f"\n{point.advice}")


def _check_roofline(path: Path, runner: Runner) -> None:
    from aieplug.profile.roofline import pictures, point

    pictures.picture_format(path)
    if runner.backend != SIMULATOR:
        raise UsageError(f"{point.ONLY_SIMULATED}: give --roofline with --backend {SIMULATOR}")


def _profile_report(profile: Profile) -> object:
    from aieplug.profile.saved import profile_report  # slow to import, and most runs have none

    return profile_report(profile)


@contextmanager
def _explaining(logs: Sequence[Log], replay: bool) -> Iterator[None]:
    """Before a failure is reported, show what the tiles printed."""
    try:
        yield
    except Error as error:
        for log in filter(None, [*logs, error.log]):
            click.echo(str(log), err=True)
        if isinstance(error, Unfinished) and error.replay:
            offer = "To learn why, add --replay: it runs the same launch on the simulator."
            raise type(error)(f"{error.reason}\n{error.replay() if replay else offer}") from None
        raise


def _bytes_at(option: str, place: str, buffers: Sequence[Buffer]) -> NDArray[np.uint8]:
    match = re.fullmatch(r"(\d{1,9})(?::(\d{0,15})(?::(\d{0,15}))?)?", place)
    if not match or int(match[1]) >= len(buffers):
        raise UsageError(
            f"--{option} takes BUFFER[:START[:END]], BUFFER below {len(buffers)}, not {place!r}"
        )
    whole = buffers[int(match[1])].array.reshape(-1).view(np.uint8)
    start, end = int(match[2] or 0), int(match[3] or len(whole))
    if not start < end <= len(whole):
        raise UsageError(f"--{option} {place}: buffer {match[1]} has {len(whole)} bytes")
    return whole[start:end]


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
