"""However a program is cut into blocks, guarded and cached, it must end in the same state."""

import gc
import random
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest

from aieplug.errors import NotModelled
from aieplug_sim.core import core, program
from aieplug_sim.core.translation import block
from tests.arch.rig import each_isa, random_instruction
from tests.simulator.core.harness import BASE, Machine

# Left out: what leaves the loop or the core, and what takes a mode from a random register.
SKIPPED = re.compile(
    r"j|ret|done|event|acq|rel|nop|.*(\.tm|compr|sparse|shfl|shuffle|x\.512|p\.[67][04])"
)
RESERVED = re.compile(r"\b(l[sec]|cr\w+|sr\w+|ss|ms|scd|mcd|cntr)\b", re.I)


@pytest.fixture
def forget(tmp_path, monkeypatch):
    """Call it to start again with nothing translated, in memory or on disk."""
    folders = iter(range(100))

    def forget():
        monkeypatch.setenv("AIEPLUG_CACHE", str(tmp_path / str(next(folders))))
        program.shared_program.cache_clear()
        program._shelved.cache_clear()

    return forget


def random_lines(isa, rng, count):
    forms = [form for form in isa.forms if form.slot != "vec" and not SKIPPED.match(form.mnemonic)]
    texts = (random_instruction(rng.choice(forms), rng, isa)[0] for _ in iter(int, 1))
    allowed = (text for text in texts if not RESERVED.search(text))
    return "\n".join(next(allowed) for _ in range(count))


def final_state(isa, text, seed):
    rng = np.random.default_rng(seed)
    machine = Machine(text, isa.name)
    names = [name for name, register in isa.registers.items() if not register.parts]
    machine.memory[:] = rng.integers(0, 256, machine.memory.size)
    for name in names:
        if re.fullmatch(r"(r|w[lh]|[ab]m..|[qe][lh])\d+", name):
            machine[name] = rng.integers(0, 256, 64, dtype=np.uint8)
        elif re.fullmatch(r"p\d|sp", name):
            machine[name] = BASE + 0x8000
    machine.run()
    return [machine[name] for name in names], machine.memory.tobytes(), machine.core.state.bundles


@each_isa
@pytest.mark.parametrize("seed", range(6))
def test_whole_regions_agree_with_one_bundle_at_a_time(isa, seed, forget, monkeypatch):
    rng = random.Random(seed)
    text = f"""movxm ls, #top
        movxm le, #last
        mov lc, #12
        {random_lines(isa, rng, 8)}
        .align 16
        top: {random_lines(isa, rng, rng.choice([1, 3, 12, 30]))}
        .align 16
        last: {random_lines(isa, rng, 8)}"""
    whole = final_state(isa, text, seed)
    forget()
    monkeypatch.setattr(block, "_LONGEST", 1)
    assert final_state(isa, text, seed) == whole


def test_writes_that_land_together_do_not_depend_on_where_blocks_end(forget, monkeypatch):
    text = "vlda.ups.s64.s32 bml2, s0, [p0, #0]\nnop\nnop\nnop\nvmov.d cm2, cm0"
    whole = Machine(text).run(cm0=5)["cm2"]
    forget()
    monkeypatch.setattr(block, "_LONGEST", 1)
    assert Machine(text).run(cm0=5)["cm2"] == whole


def test_a_mode_that_changes_in_a_loop_gets_code_for_each_value():
    accumulator = np.arange(-8, 8, dtype=np.int32)
    machine = Machine(
        """movxm p1, #top
        .align 16
        top: mov crRnd, r0
        vst.srs.s16.s32 bml0, s0, [p0], #32
        jnzd r1, r1, p1
        xor r0, r0, r2"""
        + "\nnop" * 4
    )
    machine.run(bml0=accumulator, s0=2, p0=BASE, r0=0, r1=5, r2=1)
    floor, ceiling = np.floor(accumulator / 4), np.ceil(accumulator / 4)
    assert np.array_equal(machine.get(BASE, "<i2", 96).reshape(6, 16), [floor, ceiling] * 3)


def test_modes_that_never_repeat_are_refused(monkeypatch):
    monkeypatch.setattr(core, "_MOST_VARIANTS", 3)
    with pytest.raises(NotModelled, match="more than 3 combinations"):
        Machine("top: vshuffle x0, x1, x2, r0\nj #top\nadd r0, r0, #1").run()


def test_a_mode_straight_from_the_timer_is_refused():
    with pytest.raises(NotModelled, match="straight from the timer"):
        Machine("mov r17:r16, cntr\nvshuffle x0, x1, x2, r16").run()


def test_programs_that_differ_late_in_a_region_do_not_share_it():
    results = [Machine("nop\n" * 20 + f"mov r0, #{n}").run()["r0"] for n in (1, 2, 1)]
    assert results == [1, 2, 1]


def run_in_new_process():
    code = "from tests.simulator.core.harness import run; print(run('mul r0, r1, r1', r1=12)['r0'])"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout


def test_the_cache_is_reused_and_survives_damage(tmp_path, forget):
    forget()
    assert run_in_new_process().strip() == b"144"
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.bin")}
    assert written
    assert run_in_new_process().strip() == b"144"
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.bin")} == written
    for path in written:
        path.write_bytes(path.read_bytes()[::-1])
    assert run_in_new_process().strip() == b"144"


def test_host_code_is_unloaded_with_the_last_program_that_uses_it(forget):
    forget()
    machine = Machine("mul r0, r0, r0").run(r0=12)
    library = weakref.ref(machine.core._translation.libraries[0])
    del machine
    program.shared_program.cache_clear()
    gc.collect()
    assert library() is None
    assert Machine("mul r0, r0, r0").run(r0=12)["r0"] == 144


def test_a_run_needs_no_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AIEPLUG_CACHE", str(tmp_path / "file" / "cache"))
    assert run_in_new_process().strip() == b"144"
