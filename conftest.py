import shlex

import pytest
from click.testing import CliRunner
from hypothesis import settings

from aieplug.cli import main
from tests.corpus.cases import Unavailable, gather

pytest_plugins = ["aieplug.pytest_plugin", "pytester"]

settings.register_profile("repeatable", derandomize=True, database=None, deadline=None)
settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption(
        "--download-corpus",
        action="store_true",
        help="fetch missing corpus files from GitHub, by pinned commit and hash",
    )


def pytest_configure(config):
    # Our tests assert on Result.warnings themselves.
    config.addinivalue_line("filterwarnings", "ignore::aieplug.pytest_plugin.KernelWarning")


@pytest.fixture(scope="session")
def corpus(pytestconfig):
    """`corpus("npu1/scale_i16")` gives the folder of that case's files, or skips the test."""

    def folder(name):
        try:
            return gather(name, download=pytestconfig.getoption("download_corpus"))
        except Unavailable as reason:
            pytest.skip(str(reason))

    return folder


@pytest.fixture
def command(tmp_path, monkeypatch, backend):
    """Runs an `aieplug` command line in an empty folder, checks its status and gives its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIEPLUG_BACKEND", backend)

    def invoke(line, status=0):
        # With colour on, click leaves any escape codes in the output.
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, color=True)
        assert result.exit_code == status, result.output
        return result.output

    return invoke
