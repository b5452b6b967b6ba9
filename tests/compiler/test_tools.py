"""Running an outside compiler."""

import sys

import pytest

from aieplug.compiler.tools import run_compiler
from aieplug.errors import CompileError


def test_a_flood_of_diagnostics_is_cut_short():
    script = (
        "import sys; sys.stderr.buffer.write(b'first ' + b'x' * 99999 + b' last'); sys.exit({})"
    )
    _, warnings = run_compiler("cc", [sys.executable, "-c", script.format(0)], b"", 60)
    with pytest.raises(CompileError, match=r"first x{3994}\n\[\.\.\.\]\nx{3995} last$"):
        run_compiler("cc", [sys.executable, "-c", script.format(1)], b"", 60)
    assert warnings.startswith(b"first x") and len(warnings) < 8100
