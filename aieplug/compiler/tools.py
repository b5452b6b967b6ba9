"""Runs an outside compiler."""

import subprocess

from aieplug.errors import CompileError
from aieplug.log.conversions import readable

# Diagnostics can run to megabytes. Both ends are kept, since an error may follow warnings.
_KEPT_BYTES = 4000


def run_compiler(name: str, command: list[str], source: bytes, seconds: int) -> tuple[bytes, bytes]:
    """Its output, and its warnings."""
    try:
        done = subprocess.run(command, input=source, capture_output=True, timeout=seconds)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompileError(f"{name} did not finish: {error}") from None
    report = done.stderr
    if len(report) > 2 * _KEPT_BYTES:
        report = report[:_KEPT_BYTES] + b"\n[...]\n" + report[-_KEPT_BYTES:]
    if done.returncode:
        diagnostics = readable(report.replace(b"\r", b"")).rstrip()
        raise CompileError(f"{name} could not compile the kernel:\n{diagnostics}")
    return done.stdout, report
