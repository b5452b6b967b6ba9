"""What the tests of a misbehaving system share."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

posix = pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions or signals")


def failing(number):
    """In place of a call to the system."""
    return Mock(side_effect=OSError(number, os.strerror(number)))


def python(code, **variables):
    """A new process, which can import the tests' modules."""
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[2],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
    )
