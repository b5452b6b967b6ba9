"""Pieces of programs whose timing can be read from their text."""

import pytest

from aieplug.arch.devices import NPU1, NPU2
from tests.simulator.fabric.rig import program

OWN, SOUTH = 0x70000, 0x40000  # pages of a core's addresses
BOTH = pytest.mark.parametrize("device", [NPU1, NPU2], ids=lambda device: device.name)


def loop(count, body, label="body"):
    """A hardware loop of one bundle, between the two events."""
    setup = program(f"movxm ls, #{label}", f"movxm le, #{label}", f"movxm lc, #{count}", "event #0")
    return f"{setup}.p2align 4\n{label}:\n{body}\n" + program("nop", "event #1")


def pointers(**addresses):
    return program(*(f"movxm {name}, #{address}" for name, address in addresses.items()))
