"""Scheduled runs, against NumPy or the same function in Python."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import aieplug
from aieplug import In, InOut, Out, Schedule
from tests.compiler.schedules import random_stencils

pytest.importorskip("islpy")

S = Schedule()
CONV2D = Path(__file__).parents[3] / "host" / "conv2d.py"


@aieplug.kernel
def taps(out: Out[np.int32], a: In[np.int32]):
    for x in range(len(out)):
        out[x] = a[x] - a[x + 2]


@aieplug.kernel
def planes(out: Out[np.int32], a: In[np.int32]):
    for z in range(4):
        for y in range(5):
            for x in range(6):
                out[z, y, x] = a[z, y + 1, x] + a[z + 2, y, x + 2] - a[z + 1, y + 2, x + 1]


@aieplug.kernel
def edges(out: Out[np.int32], a: In[np.int32]):
    for y in range(6):
        for x in range(y, 8):
            if x != 4:
                out[y, x] = a[y, x] + (a[y - 1, x] if y > 0 else 7)


@aieplug.kernel
def in_place(out: InOut[np.int32], a: In[np.int32]):
    for y in range(6):
        for x in range(1, 8):
            out[y, x] = out[y, x - 1] + a[y, x]


@aieplug.kernel
def channels(out: Out[np.int32], a: In[np.int32]):
    for c in range(3):
        for y in range(4):
            for x in range(5):
                out[c, y, x] = 1
                for k in range(3):
                    out[c, y, x] += a[c + k, x] * a[c, 0]


def checked(kernel, out_shape, in_shape, schedule, device="npu1"):
    rng = np.random.default_rng(0)
    out, a = (rng.integers(-99, 99, shape, np.int32) for shape in (out_shape, in_shape))
    expected = out.copy()
    kernel.__wrapped__(expected, a)
    result = kernel.run(out, a, schedule=schedule, device=device, profile=True, checks=True)
    assert (out == expected).all() and not result.warnings
    traffic = result.profile.traffic["host"]
    assert traffic == kernel.plan(out, a, schedule=schedule, device=device).host_bytes
    return traffic


def test_a_long_row_slides_through_in_pieces():
    schedule = S.split("x", 500).reuse_at("a", "x_outer")
    assert checked(taps, 20_000, 20_002, schedule) == (4 * 20_500, 4 * 20_000)


@pytest.mark.parametrize(
    ("schedule", "elements"),
    [(S, 3 * 4 * 5 * 6), (S.reuse_at("a", "y").reuse_at("a", "z"), 6 * 7 * 8)],
)
def test_each_use_is_fetched_until_planes_are_kept(schedule, elements):
    assert checked(planes, (4, 5, 6), (6, 7, 8), schedule, "npu2").read == 4 * elements


@pytest.mark.parametrize(
    ("kernel", "shape", "schedule"),
    [
        (edges, (6, 8), S.reuse_at("a", "y")),
        (in_place, (6, 8), S),
        (in_place, (6, 8), S.reorder("x", "y")),
        (channels, (3, 4, 5), S.reuse_at("a", "y")),
        (
            channels,
            (3, 4, 5),
            S.split("k", 2).reorder("k_inner", "k_outer", "x").buffer_at("out", "y"),
        ),
    ],
)
def test_guards_dependences_and_sums_keep_the_answer(kernel, shape, schedule):
    checked(kernel, shape, (6, 8), schedule)


def test_nested_tests_and_accented_names():
    tests = "".join(" " * (2 + n) + f"if é != {3 * n}:\n" for n in range(14))
    kernel = aieplug.kernel(
        "def skips(out: aieplug.InOut[np.int32], a: aieplug.In[np.int32]):\n for é in range(50):\n"
        f"{tests}{' ' * 16}out[é] = a[é] if é > 9 and é < 4 else -a[é]"
    )
    checked(kernel, 50, 50, S.split("é", 16))


@pytest.mark.parametrize("seed", range(6))
def test_random_stencils_and_schedules(seed):
    random_stencils.check(seed, f"npu{seed % 2 + 1}")


def cycles_of(schedule):
    out, a = np.zeros((4, 5, 6), np.int32), np.ones((6, 7, 8), np.int32)
    return planes.run(out, a, schedule=schedule, device="npu2", profile=True).profile.cycles


def test_a_sweep_finds_the_schedule_and_keeps_the_refusal():
    best = S.reuse_at("a", "y").reuse_at("a", "z")
    trials = aieplug.sweep(cycles_of, [S, best, S.split("t", 2)])
    assert trials.best().candidate == best
    assert "'t' does not exist" in trials[2].reason


def test_a_schedule_is_a_value():
    first = S.split("x", 4)
    second = first.reuse_at("a", "x_outer")
    assert repr(first) == "Schedule().split('x', 4)"
    assert pickle.loads(pickle.dumps(second)) in {second} - {first}
    for bad in (lambda: S.split("x", 0), lambda: S.reorder("x", "x"), lambda: S.reuse_at(1, "x")):
        with pytest.raises(aieplug.ScheduleError):
            bad()


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_the_convolution_reaches_its_roof(device, tmp_path, capsys):
    options = ["-d", device, "--height", "128", "--backend", "sim", "--plots", str(tmp_path)]
    runpy.run_path(str(CONV2D))["main"]([*options, "--json"])
    plain, window, best = points = json.loads(capsys.readouterr().out)
    assert all(each["bytes_predicted"] == each["bytes_measured"] for each in points)
    assert plain["cycles"] > window["cycles"] > best["cycles"]
    assert sum(best["macs"].values()) == 9 * 128 * 2048
    assert best["traffic"]["host"]["read"] < 1.01 * 130 * 2050
    assert max(best["limits"]["compute"], best["limits"]["host"]) >= 0.8 * best["cycles"]


def test_a_store_that_is_never_made_reads_nothing():
    @aieplug.kernel
    def never(out: Out[np.int32], a: In[np.int32]) -> None:
        for y in range(4):
            for x in range(37):
                if x < y - 5:
                    out[y, x] ^= a[y, x]

    out, a = np.full((2, 4, 37), 7, np.int32)
    result = never.run(out, a, schedule=aieplug.Schedule(), checks=True)
    assert (out == 7).all() and not result.warnings
