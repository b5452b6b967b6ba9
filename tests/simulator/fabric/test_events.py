"""Events that control cores."""

import pytest

import aieplug
from aieplug.design.image import Image
from tests.simulator.fabric.rig import CORE, SHIM, poll, run

FAR = (1, 4)
SHIM_USER_EVENT, CORE_BROADCAST = 126, 107


def started_by_broadcast():
    image = Image(2)
    image.program(FAR, "done\n" + "nop\n" * 8)
    image.stream.write(FAR, 0x32000, 2)
    image.stream.write(FAR, 0x32000, 0)
    image.stream.write(FAR, 0x32008, CORE_BROADCAST + 3)
    image.stream.write(SHIM, 0x3401C, SHIM_USER_EVENT)
    poll(image, FAR, 0x32004, 1 << 20, 0)
    return image


def fire(image):
    image.stream.write(SHIM, 0x34008, SHIM_USER_EVENT)
    poll(image, FAR, 0x32004, 1 << 20, 1 << 20)
    return run(image)


def test_a_broadcast_starts_a_core_unless_it_is_blocked():
    assert fire(started_by_broadcast()).warnings == []
    blocked, unblocked = started_by_broadcast(), started_by_broadcast()
    for image in blocked, unblocked:
        image.stream.write((0, 4), 0x14080, 1 << 3)  # eastward, from the memory's module
    unblocked.stream.write((0, 4), 0x14084, 1 << 3)
    assert fire(unblocked).warnings == []
    with pytest.raises(aieplug.Hang):
        fire(blocked)


def test_a_broadcast_of_the_arrays_own_events_cannot_control_a_core():
    image = started_by_broadcast()
    image.stream.write(CORE, 0x3401C, 33)
    with pytest.raises(aieplug.NotModelled, match=r"\(1, 4\): core control by event 110"):
        run(image)
