import shlex

import pytest
from click.testing import CliRunner

from aieplug.cli import main


@pytest.fixture
def aieplug(tmp_path, monkeypatch, backend):
    """Run a command line in an empty folder, check its exit status and return its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIEPLUG_BACKEND", backend)

    def invoke(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke
