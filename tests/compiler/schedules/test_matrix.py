"""Scheduled matrix products.

`python -m tests.compiler.schedules.test_matrix SEED COUNT` tries more.
"""

import json
import random
import runpy
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import aieplug
from aieplug import Schedule
from aieplug.arch.isa import load_isa
from aieplug.compiler.schedules import ScheduleError
from aieplug.design.linking import link
from aieplug.drivers import stand_in
from aieplug.profile.roofline import DesignPoint
from host import gemm as example
from tests.compiler.verifier import Listing
from tests.corpus.cases import Case
from tests.simulator.timing.matmul import DESIGN, PRODUCT, intervals

pytest.importorskip("islpy", reason="install aieplug[schedules]")

from aieplug.compiler.schedules.matrix import MatrixPlan

both_devices = pytest.mark.parametrize("device", ["npu1", "npu2"])
INTERLEAVED = example.schedules()["interleaved accumulators"]
# Each is what stands inside the loops over i and j, and whether it adds to what c holds.
FORMS = {
    "update": ("for k in range(K): c[i, j] += {term}", True),
    "assign": ("for k in range(K): c[i, j] = {term} + c[i, j]", True),
    "cleared": ("c[i, j] = 0\nfor k in range(K): c[i, j] += {term}", False),
    "total": ("t = {wide}(0)\nfor k in range(K): t += {term}\nc[i, j] = t", False),
    "added": ("t = {wide}(0)\nfor k in range(K): t += {term}\nc[i, j] += t", True),
}


def kernel(inside, types=("int16", "int8", "int8"), depth="a.shape[1]", fast_math=False):
    c, a, b = (f"{'ml_dtypes' if each == 'bfloat16' else 'np'}.{each}" for each in types)
    body = inside.replace("K", str(depth)).replace("\n", "\n            ")
    text = f"""
import ml_dtypes
def product(c: aieplug.InOut[{c}], a: aieplug.In[{a}], b: aieplug.In[{b}]):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            {body}
"""
    return aieplug.kernel(text, fast_math=fast_math)


def numbers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-(1 << 40), 1 << 40, shape).astype(dtype)


def operands(m, k, n):
    return numbers((m, n), "int16"), numbers((m, k), "int8", 1), numbers((k, n), "int8", 2)


def run(plan, **options):
    result = plan.run(profile=True, backend="sim", **options)
    assert result.warnings == []
    assert tuple(result.profile.traffic["host"]) == plan.host_bytes
    return result


def random_schedule(choose, axes):
    parts = {axis: [axis] for axis in axes}
    schedule = Schedule()
    for names in parts.values():
        for factor in sorted(choose.sample([3, 4, 8, 12, 16, 32, 48], choose.randint(0, 2)))[::-1]:
            schedule = schedule.split(names[-1], factor)
            names[-1:] = f"{names[-1]}_outer", f"{names[-1]}_inner"
    turns = [axis for axis, names in parts.items() for _ in names]
    order = [parts[axis].pop(0) for axis in choose.sample(turns, len(turns))]
    schedule = schedule.reorder(*order)
    for axis in choose.sample(order, choose.randint(0, 2)):
        schedule = schedule.buffer_at("c", axis)
    for factor in choose.sample("ab", choose.randint(0, 2)):
        schedule = schedule.reuse_at(factor, choose.choice(order[:2]))
    return schedule


def check_random_product(seed):
    """Returns whether the schedule fitted."""
    choose = random.Random(seed)
    m, k, n = (choose.randint(1, choose.choice([12, 90, 260])) for _ in range(3))
    types = [choose.choice(["int8", "int16", "uint16", "int32", "int64"])]
    types += choose.choices(["int8", "uint8", "int16", "uint16"], k=2)
    turned = [choose.random() < 0.3 for _ in "ab"]
    wide = "np.int64" if types[0] == "int64" else "np.int32"
    sides = ["a[k, i]" if turned[0] else "a[i, k]", "b[j, k]" if turned[1] else "b[k, j]"]
    term = " * ".join(f"{wide}({each})" for each in choose.sample(sides, 2))
    form = choose.choice(list(FORMS))
    inside, adds = FORMS[form]
    c, a, b = map(numbers, ((m, n), (m, k), (k, n)), types, (seed, seed + 1, seed + 2))
    expected = (a.astype(np.int64) @ b.astype(np.int64) + c.astype(np.int64) * adds).astype(c.dtype)
    schedule = random_schedule(choose, "ij" if form in ("total", "added") else "ijk")
    try:
        plan = kernel(inside.format(term=term, wide=wide), types, k).plan(
            c,
            a.T if turned[0] else a,
            b.T if turned[1] else b,
            schedule=schedule,
            device=choose.choice(["npu1", "npu2"]),
        )
    except ScheduleError as error:
        assert "bytes of tile memory" in str(error) or "accumulators" in str(error)
        return False
    assert isinstance(plan, MatrixPlan)
    program = link([plan.code.object], "accumulate")
    assert not list(Listing(program.code, load_isa(plan.device.isa)).violations())
    run(plan, checks=True)
    np.testing.assert_array_equal(c, expected)
    return True


def test_random_shapes_types_and_schedules_agree_with_numpy():
    assert sum(map(check_random_product, range(16))) >= 8


@both_devices
def test_the_example_climbs_to_four_fifths_of_its_roof(device, capsys):
    example.main(["-d", device, "--backend", "sim", "--json"])
    points = json.loads(capsys.readouterr().out)
    assert all(each["bytes_predicted"] == each["bytes_measured"] for each in points)
    cycles = [each["cycles"] for each in points]
    assert (cycles[0], cycles[-1]) == (max(cycles), min(cycles))
    assert 512 * 480 * 480 / {"npu1": 256, "npu2": 512}[device] / cycles[-1] >= 0.8


def test_the_example_draws_and_runs_through_xrt(capsys, tmp_path):
    pytest.importorskip("matplotlib")
    with stand_in.installed("npu1"):
        example.main(["-M", "9", "-K", "7", "-N", "5", "--backend", "xrt", "-o", str(tmp_path)])
    assert "PASS!" in capsys.readouterr().out
    assert {each.name for each in tmp_path.iterdir()} == {"gemm_bars.svg", "gemm_roofline.svg"}


def test_a_tile_takes_fewer_cycles_than_chess_needs(corpus):
    case = Case(DESIGN, corpus(DESIGN))
    a, b, c = case.buffers(np.random.default_rng(0))
    with case.runner("sim") as runner:
        theirs = intervals(runner.run(a, b, c, trace=c[PRODUCT:]).profile.trace.units[0])[:, 0]
    ours = np.zeros((512, 480), np.int16)
    plan = example.gemm.plan(ours, a, b, schedule=INTERLEAVED)
    assert str(plan.mapped.tile) == "64 x 120 x 96"
    calls = run(plan).profile.tiles[0, 2].intervals
    np.testing.assert_array_equal(ours.ravel(), c[:PRODUCT])
    assert len(calls) == 8 * 4 * 5
    assert max(calls) < theirs[theirs > 1000].min()  # the short ones clear a block


@pytest.mark.parametrize(("device", "multiplies", "ii"), [("npu1", 120, 120), ("npu2", 60, 62)])
def test_interleaved_accumulators_keep_the_multiplier_busy(device, multiplies, ii):
    plan = example.gemm.plan(*operands(512, 480, 480), schedule=INTERLEAVED, device=device)
    assert plan.code.loops[-1].floor == multiplies
    assert plan.code.loops[-1].ii <= ii


def test_a_transposed_factor_costs_one_shuffle_a_load():
    c, a, b = operands(128, 480, 192)
    product = kernel("for k in range(K): c[i, j] += np.int16(a[i, k]) * b[j, k]")
    assert product.plan(c, a, b.T, schedule=INTERLEAVED).code.loops[-1].ii <= 128


def test_the_manuals_example_reaches_four_fifths_of_the_peak(tmp_path):
    page = Path(example.__file__).parents[1] / "docs" / "reference" / "schedules.md"
    script = tmp_path / "example.py"
    section = page.read_text("utf-8").partition("## Matrix products")[2]
    earlier = "import numpy as np\nimport aieplug\nfrom aieplug import In, Out\n"
    script.write_text(earlier + section.split("```")[1].removeprefix("python"), "utf-8")
    names = runpy.run_path(str(script))
    plan = names["gemm"].plan(*(names[x] for x in "cab"), schedule=names["schedule"])
    assert DesignPoint.of_run(run(plan), macs=plan.macs).efficiency >= 0.8


def test_sums_that_resume_are_still_under_one_cores_roof():
    c, a, b = operands(128, 480, 192)
    expected = (c + a.astype(int) @ b).astype(np.int16)
    product = kernel("for k in range(K): c[i, j] += int(a[i, k]) * int(b[k, j])")
    plan = product.plan(c, a, b, schedule=INTERLEAVED)
    roof = DesignPoint.of_run(run(plan)).roof
    np.testing.assert_array_equal(c, expected)
    assert plan.host_bytes == (a.nbytes + 2 * b.nbytes + c.nbytes, c.nbytes)
    assert (roof.peak("int8"), roof.bandwidth("tile memory")) == (256, (16, 16))


@pytest.mark.parametrize("right", ["b[k, j]", "b[j, k]"])
def test_bfloat16_needs_fast_math(right):
    inside = f"for k in range(K): c[i, j] += np.float32(a[i, k]) * np.float32({right})"
    types, normal = ("float32", "bfloat16", "bfloat16"), np.random.default_rng(0).normal
    a, b = (normal(size=each).astype(ml_dtypes.bfloat16) for each in ((18, 40), (40, 22)))
    c, given = np.ones((18, 22), np.float32), b if right == "b[k, j]" else b.T
    assert not isinstance(kernel(inside, types).plan(c, a, given), MatrixPlan)
    schedule = (
        Schedule().split("j", 16).reorder("j_outer", "k", "j_inner").buffer_at("c", "j_outer")
    )
    plan = kernel(inside, types, fast_math=True).plan(c, a, given, schedule=schedule)
    assert "4 x 8 x 4, bfloat16" in str(plan)
    run(plan)
    np.testing.assert_allclose(c, 1 + a.astype(float) @ b.astype(float), atol=2e-5)


@pytest.mark.parametrize(
    "inside",
    [
        "for k in range(K): c[i, j] += a[i, k] * b[k, j]",  # the product wraps
        "for k in range(K): c[i, j] += np.int16(np.uint8(a[i, k])) * b[k, j]",
        "for k in range(K): c[i, j] += np.int8(np.int16(a[i, k]) * b[k, j])",
        "for k in range(K): c[i, j] -= np.int16(a[i, k]) * b[k, j]",
        "for k in range(K): c[i, j] = np.int16(a[i, k]) * b[k, j]",
        "for k in range(K): c[i, j] += np.int16(a[i, k]) * b[i, j]",
        "for k in range(1, K): c[i, j] += np.int16(a[i, k]) * b[k, j]",
        "for k in range(j): c[i, j] += np.int16(a[i, k]) * b[k, j]",
        "c[i, j] = 1\nfor k in range(K): c[i, j] += np.int16(a[i, k]) * b[k, j]",
        "t = 0\nfor k in range(K): t += np.int16(a[i, k]) * b[k, j]\nc[i, j] = t >> 1",
        "t = 0\nfor k in range(K): t += np.int16(a[i, k]) * b[k, j]\nc[i, j] = np.int8(t)",
    ],
)
def test_what_the_instruction_would_change_is_left_alone(inside):
    assert not isinstance(kernel(inside).plan(*operands(8, 8, 8)), MatrixPlan)


@pytest.mark.parametrize(
    ("schedule", "shape", "message"),
    [
        (
            Schedule().split("i", 64).buffer_at("c", "i_outer"),
            (512, 480, 480),
            "2 x 61,440 for 64 x 480 of c",
        ),
        (
            example.schedules()["buffer in tile memory"].buffer_at("c", "i_inner"),
            (512, 480, 480),
            "4 x 96, which takes 12 accumulators of 4 x 8, and npu1 has 9",
        ),
        (INTERLEAVED.buffer_at("c", "i_outer"), (64, 8, 96), "3 write buffers"),
        (INTERLEAVED.reuse_at("b", "i_outer"), (128, 960, 480), "2 x 460,800 bytes"),
        (Schedule().reorder("k", "i", "j"), (200, 9000, 200), "1,125 times"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_sizes(schedule, shape, message):
    with pytest.raises(ScheduleError, match=message):
        example.gemm.plan(*operands(*shape), schedule=schedule)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for each in range(first, first + count):
        try:
            print(each, "agrees" if check_random_product(each) else "does not fit")
        except (AssertionError, aieplug.Error) as failure:
            print(each, "FAILS:", failure)
