"""`aieplug exec`."""

import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from aieplug.drivers.stand_in import CHECKS_VARIABLE, install
from aieplug.errors import UsageError


def main(
    script: str, arguments: Sequence[str], is_module: bool, device: str | None, checks: bool
) -> None:
    if not (is_module or Path(script).exists()):
        raise UsageError(f"there is no file {script!r}")
    sys.argv = [script, *arguments]
    sys.path[0] = str(Path.cwd() if is_module else Path(script).resolve().parent)
    install(device)
    os.environ[CHECKS_VARIABLE] = "1" if checks else ""
    try:
        if is_module:
            runpy.run_module(script, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(script, run_name="__main__")
    except Exception as error:
        # The program's own failure: show it as Python would, without the frames that led to it.
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)
