import json

import pytest
from click.testing import CliRunner

import aieplug
from aieplug.cli import main
from aieplug.formats.containers.versal import load_versal
from tests import samples
from tests.drivers.versal import design


def info(path, *options):
    result = CliRunner().invoke(main, ["info", str(path), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize(("name", "cores", "ports"), [("one_core", 1, 3), ("twelve_cores", 12, 10)])
def test_info_on_the_compilers_metadata(corpus, name, cores, ports):
    path = corpus(f"versal/vck5000_{name}") / "aie_control_config.json"
    report = json.loads(info(path, "--json"))
    (graph,) = report["graphs"]
    assert (graph["name"], len(graph["cores"])) == ("aie_graph", cores)
    assert (24, 0) in [(core["column"], core["row"]) for core in graph["cores"]]
    assert [port["kind"] for port in report["ports"]] == ["PLIO"] * ports
    assert "Array: 50 columns of 8 cores, at 1,250 MHz" in info(path)


def test_real_sections_in_an_xclbin(corpus):
    folder = corpus("versal/vck5000_one_core")
    metadata = json.loads((folder / "aie_control_config.json").read_text())["aie_metadata"]
    read = load_versal(design.xclbin(metadata, (folder / "overlay_hw.xml").read_bytes()))
    assert [port.is_input for port in read.ports] == [True, True, False]
    assert {each.name: [(a.index, a.name) for a in each.arguments] for each in read.kernels} == {
        "sink_from_aie_0": [(1, "output_r"), (2, "size")],
        "setup_aie_0": [(0, "size"), (1, "input_r")],
        "setup_aie_1": [(0, "size"), (1, "input_r")],
    }


def test_info_on_an_xclbin(tmp_path):
    (tmp_path / "a").write_bytes(design.xclbin())
    lines = [" ".join(line.split()) for line in info(tmp_path / "a").splitlines()]
    assert {
        "Device: Versal (AIE-ML)",
        "UUID: 00010203-0405-0607-0809-0a0b0c0d0e0f",
        "g.k.inout[0] g.total output 4 asynchronous",
        "g.in gm0 GMIO input 6",
        "scale_0 scale from, to, count, factor, bias",
    } <= set(lines)


def test_an_npu_design_is_not_taken_for_one():
    assert load_versal(design.xclbin(xml=b'<extended-data dpu_kernel_id="1"/>')) is None
    image = samples.loopback()
    with pytest.raises(aieplug.UsageError, match="for npu1, not for Versal"):
        aieplug.Runner(image.xclbin(), image.instructions(), backend="sim").graph()


def test_the_simulator_says_why_it_refuses():
    with pytest.raises(aieplug.NotModelled, match=r"Versal design: it models Ryzen AI.*'xrt'"):
        aieplug.Runner(design.xclbin(), backend="sim")
