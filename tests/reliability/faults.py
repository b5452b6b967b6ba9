"""What the tests of a misbehaving system share."""

import os
from unittest.mock import Mock

import pytest

posix = pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions or signals")


def failing(number):
    """In place of a call to the system."""
    return Mock(side_effect=OSError(number, os.strerror(number)))
