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
from aieplug.cli.buffers import Buffer, file_content, open_buffers
from aieplug.cli.job import Job
from aieplug.cli.outputs import check_outputs
from aieplug.cli.terminal import cycle_progress, print_json, print_warnings
from aieplug.errors import Error, Unfinished, UsageError
from aieplug.formats.files.output import replace_files
from aieplug.log import Log
from aieplug.result import Result
from aieplug.runner import Runner
from aieplug.text import plain


def main(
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
    **job_options: Any,
) -> None:
    job, views = Job(**job_options), (report, perfetto, roofline)
    with job.open_runner(elfs=elfs, backend=backend, checks=checks) as runner:
        options = job.parameter_values(runner)
        buffers = open_buffers(job.buffers, runner.buffer_uses)
        check_outputs(
            [*(each.target for each in buffers), *views],
            [*(each.source for each in buffers), *runner.design.files, *elfs],
        )
        if roofline:
            _check_roofline(roofline, runner)
        options |= {
            "profile": profile or any(views),
            "log": _bytes_at("log", log, buffers),
            "trace": _bytes_at("trace", trace, buffers),
        }
        start = time.perf_counter()
        result, logs = _run_in_a_row(runner, buffers, job.runs, options, replay)
        seconds = time.perf_counter() - start

    files = {each.target: file_content(each.array, each.target) for each in buffers if each.target}
    point = None
    if perfetto and result.profile:
        from aieplug.profile.views.timeline import perfetto_timeline

        files[perfetto] = perfetto_timeline(result.profile, result.warnings).encode()
    if roofline:
        from aieplug.profile.roofline import DesignPoint, pictures, plot

        point = DesignPoint.of_run(result, job.design.name)
        files[roofline] = pictures.rendered(plot(point), pictures.picture_format(roofline))
    if report:
        files[report] = result.report(job.design.name).encode()
    replace_files(files)

    if as_json:
        extra = {"roofline": point.report()} if point else {}
        print_json(_report(result, logs, seconds, list(files)) | extra)
    else:
        _print_result(result, logs, seconds, list(files))
        if point:
            click.echo(f"\n{point.advice}")


def _run_in_a_row(
    runner: Runner, buffers: Sequence[Buffer], runs: int, options: dict[str, Any], replay: bool
) -> tuple[Result, list[Log]]:
    """The last run's result with the warnings of all, and each run's log."""
    logs: list[Log] = []
    warnings: dict[str, None] = {}
    with _explaining(logs, replay), cycle_progress() as progress:
        for _ in range(runs):
            result = runner.run(*(each.array for each in buffers), progress=progress, **options)
            warnings |= dict.fromkeys(result.warnings)
            if result.log:
                logs.append(result.log)
    return replace(result, warnings=list(warnings)), logs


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


def _report(
    result: Result, logs: Sequence[Log], seconds: float, written: Sequence[Path]
) -> dict[str, object]:
    profile = None
    if result.profile:
        from aieplug.profile.saved import profile_report  # slow to import, and most runs have none

        profile = profile_report(result.profile)
    return {
        "backend": result.backend,
        "seconds": seconds,
        "outputs": list(map(str, written)),
        "warnings": result.warnings,
        "logs": [each.report() for each in logs],
        "profile": profile,
    }


def _print_result(
    result: Result, logs: Sequence[Log], seconds: float, written: Sequence[Path]
) -> None:
    for each in logs:
        click.echo(str(each))
    print_warnings(result.warnings)
    names = ", ".join(map(plain, written)) or "nothing"
    click.echo(f"Ran on {result.backend} in {seconds:.2f} s, and wrote {names}.")
    if result.profile:
        click.echo(str(result.profile))


def _check_roofline(path: Path, runner: Runner) -> None:
    from aieplug.profile.roofline import pictures, point

    pictures.picture_format(path)
    if runner.backend != SIMULATOR:
        raise UsageError(f"{point.ONLY_SIMULATED}: give --roofline with --backend {SIMULATOR}")


def _bytes_at(
    option: str, place: str | None, buffers: Sequence[Buffer]
) -> NDArray[np.uint8] | None:
    if place is None:
        return None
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
