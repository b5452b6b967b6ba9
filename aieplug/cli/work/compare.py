"""`aieplug compare`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from aieplug.backend import SIMULATOR
from aieplug.cli.buffers import open_buffers
from aieplug.cli.job import Job
from aieplug.cli.outputs import check_outputs
from aieplug.cli.terminal import cycle_progress, print_json
from aieplug.errors import FormatError, UsageError
from aieplug.formats.files.output import replace_files
from aieplug.formats.streams.buffers import BufferUse
from aieplug.recording import (
    Difference,
    Recording,
    first_difference,
    read_recording,
    record,
    repeat,
    write_recording,
)
from aieplug.text import plain, plain_lines


def main(
    backends: Sequence[str],
    save: Path | None,
    against: Path | None,
    ignore: Sequence[int],
    as_json: bool,
    **job_options: Any,
) -> None:
    job = Job(**job_options)
    if against:
        if job.buffers or job.parameters or job.runs != 1 or save or len(backends) > 1:
            raise click.UsageError(
                "a saved run has its own buffers, parameters and runs: "
                "--against takes none of those, no --save, and at most one --backend"
            )
        first, others = read_recording(against), backends or [SIMULATOR]
        job = replace(job, kernel=job.kernel or first.kernel)
    else:
        leading, *others = backends or ("xrt", SIMULATOR)
        if len(others) > 1 or not (others or save):
            raise click.UsageError("give --backend twice; or once, with --save or --against")
        first = _record(job, leading, save)
    if max(ignore, default=-1) >= len(first.before):
        raise UsageError(f"--ignore {max(ignore)}: there are {len(first.before)} buffers, from 0")

    recordings, difference = [first], None
    if others:
        with job.open_runner(backend=others[0]) as runner, cycle_progress() as progress:
            recordings.append(repeat(first, job.design, runner, progress))
        difference = first_difference(first, recordings[1], ignore)

    if as_json:
        print_json(
            {
                "backends": list(map(_summary, recordings)),
                "same": difference is None if others else None,
                "difference": difference and asdict(difference),
                "saved": save and str(save),
            }
        )
    else:
        _print_verdict(recordings, difference, save, ignore)
    if difference:
        raise click.exceptions.Exit(1)


def _record(job: Job, backend: str, save: Path | None) -> Recording:
    with job.open_runner(backend=backend) as runner, cycle_progress() as progress:
        buffers = open_buffers(job.buffers, runner.buffer_uses)
        if save:
            _check_save(save, [*(x.source or x.target for x in buffers), *runner.design.files])
        arrays = [each.array for each in buffers] or _random_buffers(runner.design.array_uses())
        values = job.parameter_values(runner)
        recording = record(job.design, runner, arrays, values, job.runs, progress)
    if save:
        replace_files({save: write_recording(recording)})
    return recording


def _check_save(save: Path, in_use: Sequence[Path | None]) -> None:
    check_outputs([save], in_use)
    if save.exists():
        try:
            read_recording(save)
        except FormatError:
            raise UsageError(f"{save} exists and is not a saved run; choose another name") from None


def _print_verdict(
    recordings: Sequence[Recording],
    difference: Difference | None,
    save: Path | None,
    ignore: Sequence[int],
) -> None:
    first, *others = recordings
    for each in recordings:
        versions = ", ".join(f"{name} {value}" for name, value in each.versions.items())
        click.echo(plain(f"{each.backend}: {versions}"))
    if save:
        click.echo(f"Saved the run on {plain(first.backend)} in {plain(save)}.")
    if difference:
        click.echo(f"Run {difference.run} differs: {plain_lines(difference.description)}")
    elif unfinished := recordings[-1].runs[-1].unfinished:
        where = "on either" if others else "there"
        click.echo(f"Run {len(first.runs)} does not end {where}: {plain_lines(unfinished)}")
    elif others:
        sizes = [array.nbytes for index, array in enumerate(first.before) if index not in ignore]
        click.echo(f"No difference in {sum(sizes):,} bytes of {len(sizes)} buffers.")


def _random_buffers(uses: Sequence[BufferUse]) -> list[NDArray[Any]]:
    random = np.random.default_rng(0)
    return [random.integers(0, 256 if use.read else 1, use.capacity or 4, np.uint8) for use in uses]


def _summary(recording: Recording) -> dict[str, object]:
    return {
        "backend": recording.backend,
        "versions": recording.versions,
        "runs": len(recording.runs),
        "unfinished": recording.runs[-1].unfinished,
    }
