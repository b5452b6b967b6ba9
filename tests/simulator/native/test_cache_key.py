"""Cached host code must not outlive a change to anything that went into it."""

import re
from importlib.util import find_spec
from pathlib import Path

from aieplug_sim.jit.cache import SOURCES

# The first adds nothing to host code, and the second only the hash, which names the room too.
HARMLESS = {"aieplug.errors", "aieplug.cache", "aieplug"}


def test_the_key_covers_every_module_that_code_is_generated_from():
    simulator = SOURCES[0]
    parts = "core", "jit", "native", "fabric/engine"
    files = [path for part in parts for path in (simulator / part).rglob("*.py")]
    for path in files:  # grows as imports are met
        imported = re.findall(r"^\s*(?:from|import) (aieplug\S*)", path.read_text("utf-8"), re.M)
        origins = {Path(find_spec(name).origin) for name in set(imported) - HARMLESS}
        files += origins.difference(files)
    assert any(path.name == "packets.py" for path in files)
    assert [path for path in files if not any(map(path.is_relative_to, SOURCES))] == []
