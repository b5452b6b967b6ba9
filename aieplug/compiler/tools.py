"""Runs an outside compiler."""

import subprocess

from aieplug.errors import CompileError
from aieplug.log.conversions import readable


def run_compiler(name: str, command: list[str], source: bytes, seconds: int) -> tuple[bytes, bytes]:
    """Its output, and its warnings."""
    try:
        done = subprocess.run(command, input=source, capture_output=True, timeout=seconds)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompileError(f"{name} did not finish: {error}") from None
    if done.returncode:
        diagnostics = readable(done.stderr.replace(b"\r", b"")).rstrip()
        raise CompileError(f"{name} could not compile the kernel:\n{diagnostics}")
    return done.stdout, done.stderr
