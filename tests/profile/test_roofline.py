"""Roofs, design points, their advice and their pictures."""

import json
import pickle
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aieplug import UsageError
from aieplug.log import Log
from aieplug.profile import Profile
from aieplug.profile.roofline import DesignPoint, Roof, bar_chart, plot
from aieplug.result import Result
from tests.corpus.cases import Case, case_names
from tests.profile.profiles import profile

RUN = "run design.xclbin a.npy b.npy zeros --backend sim"
MACS = {"int8": 256_000}


@pytest.fixture
def plots():
    pytest.importorskip("matplotlib", reason="install aieplug[plot]")


def texts(path):
    return [each.text for each in ElementTree.parse(path).iter() if each.tag.endswith("text")]


@pytest.mark.parametrize(
    ("operands", "published"),  # AM020's summary, which counts two operations to a MAC
    [
        ("int8xint4", 512),
        ("uint8xint8", 256),
        ("int16", 64),
        ("int32", 16),
        ("bfloat16", 128),
    ],
)
def test_npu1_peaks_are_the_manuals(operands, published):
    assert Roof("npu1", 3).peak(operands) == 3 * published


def test_bandwidths_grow_with_cores_and_columns():
    levels = "host", "memory tile", "tile memory", "core"
    assert [Roof().bandwidth(x) for x in levels] == [(8, 8), (24, 24), (8, 8), (64, 32)]
    whole = Roof("NPU2", 32)
    assert [whole.bandwidth(x).read for x in levels] == [128, 384, 512, 4096]
    assert whole.peak("int8") == whole.peak("bfp16") == 32 * 512
    assert Roof("npu1", 20).bandwidth("host") == (32, 32)  # one shim of five has no DMA


@pytest.mark.parametrize(
    ("traffic", "bound", "least", "word"),
    [
        ({"host": (800, 800)}, "compute", 1000, "more cores"),
        ({"host": (16_000, 800)}, "host", 2000, "reuse_at"),
        ({"host": (800, 16_000)}, "host", 2000, "buffer_at"),
        ({"host": (800, 0), "core": (192_000, 64_000)}, "core", 3000, "registers"),
        ({"core": (64_000, 96_000)}, "core", 3000, "accumulators"),
    ],
)
def test_the_slowest_resource_is_the_bound(traffic, bound, least, word):
    point = DesignPoint("p", MACS, traffic)
    assert (point.bound, point.least_cycles, point.efficiency) == (bound, least, None)
    assert word in point.advice
    assert word in DesignPoint("p", MACS, traffic, cycles=least * 1.25).advice


def test_far_below_the_roof_the_advice_is_about_the_gap():
    def advice(cycles, busy):
        return DesignPoint("p", MACS, {}, cycles=cycles, busy_cycles=busy).advice

    assert "reorder" in advice(100_000, 90_000)
    assert "more cores" in advice(100_000, 90_000)
    assert "overlap" in advice(100_000, 2000)
    assert "start-up" in advice(5000, 1100)
    assert "Above the roof" in advice(500, 500)


@given(st.sampled_from(["npu1", "npu2"]), st.integers(1, 19), *[st.integers(1, 1 << 40)] * 3)
def test_another_core_never_lowers_the_roof(device, cores, macs, read, written):
    traffic = dict.fromkeys(["host", "core"], (read, written))
    few, more = (
        DesignPoint("p", {"int16": macs}, traffic, Roof(device, n)) for n in (cores, cores + 1)
    )
    assert more.least_cycles <= few.least_cycles
    assert pickle.loads(pickle.dumps(few)) == few
    assert json.loads(json.dumps(few.report()))["advice"] == few.advice


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Roof("npu3"), "'npu1' or 'npu2'"),
        (lambda: Roof("npu1", 21), "1 to 20 cores"),
        (lambda: Roof().peak("bfp16"), "no bfp16"),
        (lambda: DesignPoint("p", {"int7": 1}, {}), "no peak is known"),
        (lambda: DesignPoint("p", 5, {}), "by type"),
        (lambda: DesignPoint("p", MACS, {"host": 5}), "bytes read"),
        (lambda: DesignPoint("p", MACS, {"ddr": (1, 1)}), "the levels are"),
        (lambda: DesignPoint("p", {"int8": float("nan")}, {}), "macs must be"),
        (lambda: DesignPoint("p", MACS, {}, cycles=0), "cycles must be"),
        (lambda: DesignPoint("p", {}, {}), "neither multiplies"),
        (lambda: DesignPoint.of_run(Result("sim", [], None, Log())), "profile=True"),
        (lambda: DesignPoint.of_run(Profile(None, {}, 0.001)), "point.timed"),
        (lambda: plot([]), "1 to 40"),
        (lambda: bar_chart([profile()]), "of_run"),
    ],
)
def test_bad_figures_are_refused(make, cause):
    with pytest.raises(UsageError, match=cause):
        make()


def test_a_point_of_a_run_takes_useful_macs_and_a_boards_time():
    point = DesignPoint.of_run(profile(buffers=(0x70400, 0x70800)))
    assert (point.roof, point.total_macs, point.intensity()) == (Roof("npu1", 2, 1), 51_200, 32)
    assert DesignPoint.of_run(profile(), macs={"int8": 9}).total_macs == 9
    assert point.timed(0.001).cycles == 1_028_000


@pytest.mark.parametrize("name", case_names("npu?/*"))
def test_no_corpus_design_lies_above_its_roof(corpus, name):
    case = Case(name, corpus(name))
    with case.runner("sim") as runner:
        result = runner.run(*case.buffers(np.random.default_rng(0)), profile=True)
    assert 0 < DesignPoint.of_run(result).least_cycles <= result.profile.cycles


def test_points_are_drawn_where_their_figures_put_them(plots, tmp_path):
    names = ["_a $x^$ <b>", "\N{CJK UNIFIED IDEOGRAPH-8A08}\x1b", "copy"]
    points = [
        DesignPoint(names[0], MACS, {"host": (32_000, 32_000)}, cycles=8000),
        DesignPoint(names[1], MACS, {"host": (500, 500)}, Roof("npu2", 4)),
        DesignPoint(names[2], {}, {"host": (500, 500)}, cycles=100),
    ]
    figure = plot(points, tmp_path / "roof.SVG")
    drawn = [line.get_xydata().tolist() for line in figure.axes[0].lines]
    assert [each for (each,) in filter(lambda x: len(x) == 1, drawn)] == [
        [4, 64],
        [4, 32],
        [256, 2048],
    ]
    shown = "\n".join(texts(tmp_path / "roof.SVG"))
    assert f"{names[0]}: 50% of its host bound" in shown
    assert "copy: no vector multiplies" in shown
    bars = bar_chart(points, tmp_path / "bars.png").axes[0].patches
    assert [bar.get_width() for bar in bars] == [8000, 125, 100]
    assert (tmp_path / "bars.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(UsageError, match="cannot write"):
        plot(points[0], tmp_path / "missing" / "roof.svg")


def test_the_report_has_a_card_with_or_without_matplotlib(plots, monkeypatch):
    result = Result("sim", [], profile(), Log())
    advice = DesignPoint.of_run(result).advice
    assert all(each in result.report() for each in (advice, "<svg", "int8: 256 MACs a cycle"))
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert advice in result.report()
    assert "aieplug[plot]" in result.report()
    with pytest.raises(UsageError, match=r'pip install "aieplug\[plot\]"'):
        plot(DesignPoint.of_run(result))


def test_the_command_line(plots, command, tmp_path):
    command("demo --save . --backend sim")
    report = json.loads(command(f"{RUN} --roofline roof.svg --json"))
    assert report["roofline"]["traffic"] == report["profile"]["traffic"]
    assert any(each.startswith("design.xclbin: ") for each in texts(tmp_path / "roof.svg"))
    assert report["roofline"]["advice"] in command(f"{RUN} --roofline roof.png")
    assert ".svg or .png" in command(f"{RUN} --roofline roof.pdf", status=1)
