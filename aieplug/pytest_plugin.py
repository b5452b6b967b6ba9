"""Choose where tests run. Turn it on with `pytest_plugins = ["aieplug.pytest_plugin"]`."""

import pytest

from aieplug.backend import default_backend, load_backend
from aieplug.errors import Error


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("aieplug").addoption(
        "--backend",
        default=default_backend(),
        help="where designs run (default: AIEPLUG_BACKEND, or sim)",
    )


def pytest_report_header(config: pytest.Config) -> str:
    return f"aieplug backend: {config.getoption('backend')}"


@pytest.fixture(scope="session")
def backend(pytestconfig: pytest.Config) -> str:
    """The name to give `Runner` as its backend."""
    name: str = pytestconfig.getoption("backend")
    try:
        load_backend(name)
    except Error as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
    return name
