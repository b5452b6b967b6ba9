"""What `run` and `compare` are both told: a design, its buffers, and how to launch it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aieplug.errors import UsageError
from aieplug.formats.streams.parameters import resolve_parameters
from aieplug.runner import Runner


@dataclass(frozen=True)
class Job:
    design: Path
    buffers: Sequence[str]
    insts: Path | None
    kernel: str | None
    parameters: Sequence[str]
    runs: int
    timeout: float | None

    def open_runner(self, **options: Any) -> Runner:
        runner = Runner(self.design, self.insts, kernel=self.kernel, **options)
        if self.timeout is not None:
            runner.timeout = self.timeout
        return runner

    def parameter_values(self, runner: Runner) -> dict[str, Any]:
        """By full name, which cannot be taken for one of `Runner.run`'s own options."""
        given = {}
        for setting in self.parameters:
            name, value = _parse_parameter(setting)
            if name in given:
                raise UsageError(f"parameter {name!r} is given twice")
            given[name] = value
        found = resolve_parameters(runner.design.parameters, given)
        return {each.full_name: value for each, value in zip(found, given.values(), strict=True)}


def _parse_parameter(setting: str) -> tuple[str, float]:
    name, _, text = (part.strip() for part in setting.rpartition("="))
    if name:
        with suppress(ValueError):
            return name, int(text, 16 if "0x" in text.lower() else 10)
        with suppress(ValueError):
            return name, float(text)
    raise UsageError(f"a parameter is set as NAME=NUMBER, not {setting!r}")
