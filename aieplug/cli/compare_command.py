"""`aieplug compare`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from aieplug.backend import SIMULATOR
from aieplug.cli.files import Buffer, check_targets, open_buffers
from aieplug.cli.run_command import parse_parameters
from aieplug.cli.terminal import cycle_progress, plain, plain_lines, print_json
from aieplug.errors import FormatError, UsageError
from aieplug.formats.buffers import BufferUse
from aieplug.formats.output import replace_files
from aieplug.recording import (
    Recording,
    first_difference,
    read_recording,
    record,
    repeat,
    write_recording,
)
from aieplug.runner import Runner


def compare_backends(
    design: Path,
    buffers: Sequence[str],
    insts: Path | None,
    kernel: str | None,
    parameters: Sequence[str],
    runs: int,
    timeout: float | None,
    backends: Sequence[str],
    save: Path | None,
    against: Path | None,
    ignore: Sequence[int],
    as_json: bool,
) -> None:
    def open_runner(backend: str) -> Runner:
        runner = Runner(design, insts, kernel=kernel, backend=backend)
        runner.timeout = runner.timeout if timeout is None else timeout
        return runner

    if against:
        if buffers or parameters or runs != 1 or save or len(backends) > 1:
            raise click.UsageError(
                "a saved run has its own buffers, parameters and runs: "
                "--against takes none of those, no --save, and at most one --backend"
            )
        first, others = read_recording(against), backends or [SIMULATOR]
        kernel = kernel or first.kernel
    else:
        leading, *others = backends or ("xrt", SIMULATOR)
        if len(others) > 1 or not (others or save):
            raise click.UsageError("give --backend twice; or once, with --save or --against")
        with open_runner(leading) as runner, cycle_progress() as progress:
            opened = open_buffers(buffers, runner.buffer_uses)
            if save:
                _check_save(save, opened, runner.design.files)
            arrays = [each.array for each in opened] or _random_buffers(runner.buffer_uses)
            values = parse_parameters(parameters, runner)
            first = record(design, runner, arrays, values, runs, progress)
        if save:
            replace_files({save: write_recording(first)})
    if max(ignore, default=-1) >= len(first.before):
        raise UsageError(f"--ignore {max(ignore)}: there are {len(first.before)} buffers, from 0")

    recordings, difference = [first], None
    if others:
        with open_runner(others[0]) as runner, cycle_progress() as progress:
            recordings.append(repeat(first, design, runner, progress))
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
            sizes = [array.nbytes for i, array in enumerate(first.before) if i not in ignore]
            click.echo(f"No difference in {sum(sizes):,} bytes of {len(sizes)} buffers.")
    if difference:
        raise click.exceptions.Exit(1)


def _check_save(save: Path, buffers: Sequence[Buffer], design_files: Sequence[Path]) -> None:
    check_targets([*buffers, Buffer(np.empty(0), target=save)], design_files)
    if save.exists():
        try:
            read_recording(save)
        except FormatError:
            raise UsageError(f"{save} exists and is not a saved run; choose another name") from None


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
