"""The exposed pipeline, jumps and loops. Distances are those of llvm-aie's itineraries."""

import numpy as np
import pytest

from aieplug.errors import DesignError, NotModelled
from aieplug_sim.core.state import Service
from tests.simulator.core.harness import BASE, Machine, run

SLOTS = "nop\n" * 5


def test_a_load_lands_seven_bundles_later():
    machine = Machine("lda r0, [p0, #0]\n" + "".join(f"mov r{n}, r0\n" for n in range(1, 9)))
    machine.put(BASE, np.uint32(9))
    machine.run(p0=BASE, r0=5)
    assert [machine[f"r{n}"] for n in range(1, 9)] == [5] * 6 + [9] * 2


def test_a_product_lands_two_bundles_later():
    machine = run("mul r0, r0, r0\nmov r1, r0\nmov r2, r0", r0=3)
    assert (machine["r1"], machine["r2"]) == (3, 9)


def test_slots_of_a_bundle_see_the_values_from_before_it():
    machine = run("add r0, r1, #0; mov r1, r0", r0=1, r1=2)
    assert (machine["r0"], machine["r1"]) == (2, 1)


def test_a_byte_store_takes_its_address_at_once_and_its_data_late():
    counting = "add r0, r0, #1; mov p0, r0\n" * 9
    assert run("st.s8 r0, [p0, #0]\n" + counting, p0=BASE, r0=0).memory[0] == 5


def test_a_bypass_is_a_bundle_quicker_than_a_store():
    machine = run(
        """vbcst.32 x0, r0
        vmov x1, x0; vst wl0, [p0], #32
        vst wl0, [p0], #32""",
        r0=7,
        p0=BASE,
    )
    assert list(machine.vector("x1", "<u4")) == [7] * 16
    assert list(machine.get(BASE, "<u4", 16)) == [0] * 8 + [7] * 8


@pytest.mark.parametrize("half", ["wl0", "wh0"])
@pytest.mark.parametrize(("mnemonic", "result"), [("vexp2", 16), ("vtanh", 1)])
def test_aie2p_bypasses_either_half_of_a_vector(mnemonic, result, half):
    """As Chess has it in AMD's SiLU, GELU and softmax, which read the result in the next bundle."""
    first = f"{mnemonic} {half}, bmll0\nvconv.fp32.bf16 "
    fours = np.full(16, 4, np.float32)
    alone = Machine(first + f"bmll1, {half}", "aie2p").run(bmll0=fours)
    assert list(alone.vector("bmll1", "<f4")) == [result] * 16
    whole = Machine(first + "cml1, x0", "aie2p").run(bmll0=fours)
    assert list(whole.vector("bmll1" if half == "wl0" else "bmlh1", "<f4")) == [result] * 16


def test_a_stall_does_not_hurry_writes_in_flight():
    machine = Machine("lda r0, [p0, #0]\nacq #48, r9\nmov r1, r0\n" + "nop\n" * 4 + "mov r2, r0")
    machine.put(BASE, np.uint32(9))
    machine.run(p0=BASE, r0=5, r9=-1)
    assert (machine["r1"], machine["r2"]) == (5, 9)
    assert machine.requests == [(Service.ACQUIRE, 48, -1)]


@pytest.mark.parametrize(("jump", "tested", "added"), [("jz", 0, 5), ("jz", 1, 7), ("jnz", 1, 5)])
def test_branches_have_five_delay_slots(jump, tested, added):
    program = f"{jump} r1, #over\n" + "add r0, r0, #1\n" * 7 + ".align 16\nover:"
    assert run(program, r1=tested)["r0"] == added


def test_calls_return_past_their_delay_slots():
    call = "jl #double\n" + "add r1, r1, #1\n" * 5
    machine = run(f"{call * 3}done\n.align 16\ndouble: ret lr\nadd r0, r0, r0\n{SLOTS}", r0=1)
    assert (machine["r0"], machine["r1"]) == (8, 15)


def test_jnzd_tests_before_it_counts():
    machine = run(f"movxm p1, #top\n.align 16\ntop: add r0, r0, #1\njnzd r1, r1, p1\n{SLOTS}", r1=4)
    assert (machine["r0"], machine["r1"]) == (5, 2**32 - 1)


def hardware_loop(body, last):
    setup = "movxm ls, #top\nmovxm le, #last\nmov lc, r9\n"
    return f"{setup}.align 16\ntop: {body}\n.align 16\nlast: {last}\n"


@pytest.mark.parametrize("count", [1, 2, 3, 1000])
def test_a_hardware_loop_runs_lc_times(count):
    machine = run(hardware_loop("add r0, r0, #1", "add r1, r1, #2"), r9=count)
    assert (machine["r0"], machine["r1"], machine["lc"]) == (count, 2 * count, 0)


def test_a_one_bundle_loop_keeps_seven_loads_in_flight():
    data = np.arange(1, 101, dtype=np.uint32)
    machine = Machine(
        "movxm ls, #top\nmovxm le, #top\nmov lc, r9\n.align 16\n"
        "top: lda r0, [p0], #4; add r1, r1, r0"
    )
    machine.put(BASE, data)
    assert machine.run(p0=BASE, r9=100)["r1"] == data[:93].sum()


def test_loop_registers_may_be_computed():
    machine = Machine(
        """movxm r2, #one
        movxm r3, #two
        sel.eqz r4, r2, r3, r27
        mov le, r4
        mov ls, r2
        mov lc, r9
        .align 16
        one: add r0, r0, #1
        .align 16
        two: add r1, r1, #1"""
    )
    for choice, second in [(0, 1), (1, 4), (0, 1)]:
        machine.run(r0=0, r1=0, r27=choice, r9=4)
        assert (machine["r0"], machine["r1"]) == (4, second)


def test_every_bundle_is_counted():
    short, long = (run(hardware_loop("nop", "nop"), r9=n).core.state.bundles for n in (1, 11))
    per_iteration = run(hardware_loop("nop", "nop"), r9=2).core.state.bundles - short
    assert per_iteration >= 2
    assert long - short == 10 * per_iteration


def test_a_spinning_program_returns_when_its_budget_is_spent():
    with pytest.raises(TimeoutError):
        run(f"top: j #top\n{SLOTS}", limit=1000)


def test_running_off_the_program_is_an_error_that_says_where():
    with pytest.raises(DesignError, match=r"core \(1, 2\) reached 0x2000, where no program"):
        run(f"j #0x2000\n{SLOTS}")


def test_code_that_is_never_reached_may_be_anything():
    assert run(f"jnz r1, #0x2000\n{SLOTS}mov r0, #3")["r0"] == 3


def test_a_jump_to_an_odd_address_is_an_error():
    with pytest.raises(NotModelled, match="odd address 0x11"):
        run(f"j #17\n{SLOTS}")
