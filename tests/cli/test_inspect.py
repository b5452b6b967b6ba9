import json
from pathlib import Path

from aieplug.formats.code.elf import Elf, Section, Symbol, write_elf
from aieplug.formats.containers.xclbin import write_xclbin
from aieplug.formats.design import load_design
from tests import samples

HOSTILE = "[bold]a\x1b[2Jb[/x]"


def test_info_as_json(command):
    samples.save_application(Path())
    report = json.loads(command("info app.xclbin --json"))
    assert (report["device"], report["columns"]) == ("npu1", 1)
    assert report["kernels"][0]["name"] == "MLIR_AIE"
    assert report["instructions"]["format"] == "sequence"
    assert report["buffers"] == [{"use": "output", "least_bytes": 12, "bytes": 12}]
    gain = {"kernel": "low", "name": "gain", "type": "int16_t", "default": -3}
    assert report["parameters"][0] == gain


def test_info_on_a_bare_pdi(command):
    Path("design").write_bytes(load_design(samples.spinning().xclbin()).pdi)
    output = command("info design")
    assert "(0, 2)" in output
    assert "none given" in output


def test_names_from_files_stay_text(command):
    path = samples.save_application(Path())
    pdi = load_design(path).pdi
    path.write_bytes(write_xclbin(pdi, columns=1, start_columns=(1,), kernel="[red]k\x9b"))
    metadata = path.with_suffix(".json")
    metadata.write_text(metadata.read_text().replace('"gain"', json.dumps(HOSTILE)))
    section = Section(HOSTILE, 0, b"\1\0", True, (Symbol(HOSTILE, 0),))
    Path("core.elf").write_bytes(write_elf(Elf("aie2", (section,))))
    output = command("info app.xclbin") + command("disasm core.elf")
    assert output.count(r"[bold]a\x1b[2Jb[/x]") == 3
    assert r"[red]k\x9b" in output


def test_disasm_lists_equal_programs_once(command):
    image = samples.loopback()
    for row, text in (2, "add r1, r2, r3"), (3, "done"), (4, "add r1, r2, r3"):
        image.program((0, row), text)
    samples.save(image, Path())
    programs = json.loads(command("disasm design.xclbin --json"))["programs"]
    found = [([t["row"] for t in each["tiles"]], each["bundles"][0]["text"]) for each in programs]
    assert found == [([2, 4], "add r1, r2, r3"), ([3], "done")]


def test_disasm_stops_at_a_bundle_that_does_not_decode(command):
    section = Section(".text", 0x20, b"\1\0" + b"\xff" * 16, True, (Symbol("main", 0x20),))
    Path("core.o").write_bytes(write_elf(Elf("aie2", (section,))))
    output = command("disasm core.o", status=1)
    assert output.split()[3:7] == ["main:", "20", "0100", "nop"]
    assert "core.o: in section .text" in output
    assert "0x22" in output


def test_foreign_files_get_one_line(command):
    Path("photo").write_bytes(b"\x89PNG\r\n\x1a\n")
    for name in "info", "disasm", "run":
        (line,) = command(f"{name} photo", status=1).splitlines()
        assert line.startswith("Error: photo: not an xclbin")


def test_disasm_lists_a_full_elf_by_kernel(command, corpus):
    Path("design.elf").write_bytes((corpus("npu2/add_two_full_elf") / "design.elf").read_bytes())
    output = command("disasm design.elf")
    assert output.startswith("// add_two:sequence on (0, 2)")
    assert "paddxm [sp]" in output
