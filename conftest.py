import pytest
from hypothesis import settings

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
