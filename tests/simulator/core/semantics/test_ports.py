"""What a core asks of the fabric, and what it does with the answers."""

import numpy as np
import pytest

from aieplug_sim.core.state import Service
from tests.simulator.core.harness import Machine, run


def replying(reply):
    return lambda request: setattr(request, "reply", reply)


@pytest.mark.parametrize(("condition", "requests"), [(0, []), (1, [(Service.RELEASE, 3, 2)])])
def test_a_conditional_lock_operation(condition, requests):
    assert run("rel.cond r0, r1, r26", r0=3, r1=2, r26=condition).requests == requests


def test_a_stream_word_lands_with_its_status():
    machine = run("mov r0, SS", serve=replying(3 << 32 | 77))
    assert (machine["r0"], machine["srSS0"]) == (77, 3)
    assert run("mov.nb r0, SS", serve=replying(0))["srSS0"] == 0


def test_one_bundle_may_get_put_and_lock():
    machine = run("mov r0, SS; mov.tlast ms, r1; acq #1, r2", serve=replying(5), r1=9, r2=-1)
    assert sorted(machine.requests) == [
        (Service.ACQUIRE, 1, -1),
        (Service.STREAM_GET, 0, 0),
        (Service.STREAM_PUT, 9, 1),
    ]
    assert machine["r0"] == 5


def test_a_packet_header_has_its_source_and_odd_parity():
    [(_, header, _)] = run("mov.ph ms, r0, #2", r0=5).requests
    assert header & 0x7FFF_FFFF == 1 << 21 | 2 << 16 | 2 << 12 | 5
    assert header.bit_count() % 2 == 1


def test_the_cascade_carries_512_bits_each_way():
    word = np.arange(64, dtype=np.uint8)
    sent = []

    def serve(request):
        if request.service == Service.CASCADE_PUT:
            sent.append(bytes(request.data))
        request.data[:] = word[::-1]

    machine = Machine("vmov MCD, x0\nvmov bml0, SCD\nvmov.hi cm1, SCD").run(serve, x0=word)
    assert sent == [word.tobytes()]
    assert np.array_equal(machine.vector("bml0", "u1"), word[::-1])
    assert np.array_equal(machine.vector("bmh1", "u1"), word[::-1])


def test_a_disabled_cascade_is_left_alone():
    assert run("vmov MCD, x0\nvmov bml0, SCD", crMCDEn=0, crSCDEn=0).requests == []


def test_the_timer_is_there_for_the_next_bundle():
    machine = run("mov r17:r16, cntr\nmov r0, r17", serve=replying(7 << 32 | 8))
    assert (machine["r0"], machine["r16"]) == (7, 8)
