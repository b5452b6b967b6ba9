import json

import pytest

from aieplug import FormatError, UsageError
from aieplug.arch.devices import NPU2
from aieplug.design.image import MM2S, Image
from aieplug.formats.code.elf import Elf, write_elf
from aieplug.formats.containers.xclbin import write_xclbin
from aieplug.formats.design import load_design
from aieplug.formats.streams.commands import PatchAddress, Write
from aieplug.formats.streams.instructions import write_instructions
from aieplug.formats.streams.parameters import resolve_parameters
from tests import samples


def test_formats_come_from_content_not_names(tmp_path):
    image = samples.loopback(column=1)
    (tmp_path / "a.txt").write_bytes(load_design(image.xclbin()).pdi)
    (tmp_path / "b.xclbin").write_bytes(image.instructions("txn-1.0"))
    design = load_design(str(tmp_path / "a.txt"), tmp_path / "b.xclbin")
    assert (design.xclbin, design.columns, design.start_columns) == (None, 2, (1, 2, 3))
    assert list(design.configuration) == image.configuration()
    assert list(design.instructions.commands) == image.stream.commands


def test_programs_are_pieced_together():
    image = Image()
    image.data((0, 3), 0x20008, b"late")
    image.write((0, 3), 0x20000, 0x00010001)
    image.data((0, 1), 0x20000, b"data in a memory tile")
    assert load_design(image.xclbin()).programs() == {(0, 3): b"\1\0\1\0\0\0\0\0late"}


def test_a_stream_for_another_device_is_refused():
    stream = write_instructions([], device=NPU2)
    with pytest.raises(UsageError, match="stream is for npu2, but the design is for npu1"):
        load_design(samples.spinning().xclbin(), stream)
    pdi = load_design(samples.loopback().xclbin()).pdi
    wide = write_xclbin(pdi, columns=8, start_columns=(0,))
    assert load_design(wide).device.name == "npu2"
    with pytest.raises(UsageError, match="stream is for npu1, but the design is for npu2"):
        load_design(wide, write_instructions([]))


def test_a_stream_for_a_wider_design_is_refused():
    with pytest.raises(UsageError, match="uses 3 columns, and the xclbin has 1"):
        load_design(samples.loopback().xclbin(), samples.loopback(column=2).instructions())


def test_an_elf_for_another_device_is_refused():
    with pytest.raises(FormatError, match="aie2p code"):
        load_design(samples.loopback().xclbin(), elfs=[write_elf(Elf("aie2p", ()))])


def test_the_firmware_offset_of_late_buffers_is_removed():
    image = Image()
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=5, offset=0x80000010, length=1)
    stream = load_design(image.xclbin(), image.instructions()).instructions
    assert PatchAddress(0x1D004, 5, 0x10) in stream.commands
    assert stream.data == image.instructions()


def test_unreadable_files_are_named(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "notes").write_text("version https://git-lfs.github.com/spec/v1")
    for name, error, complaint in [
        ("absent", UsageError, "cannot read .*absent"),
        ("", UsageError, "cannot read"),
        ("empty", FormatError, "empty: the file is empty"),
        ("notes", FormatError, "notes: not an xclbin, a PDI or a full ELF"),
    ]:
        with pytest.raises(error, match=complaint):
            load_design(tmp_path / name)
    with pytest.raises(UsageError, match="a path or bytes, not int"):
        load_design(0)


def test_an_application_gets_its_defaults(tmp_path):
    path = samples.save_application(tmp_path)
    metadata = path.with_suffix(".json")
    metadata.write_bytes(b"\xef\xbb\xbf" + metadata.read_bytes().replace(b", ", b",\r\n"))
    design = load_design(path)
    assert [each.full_name for each in design.parameters] == ["low.gain", "low.level", "high.level"]
    for write in Write(0x200400, 2**32 - 3), Write(0x200404, 40), Write(0x300400, 7):
        assert write in design.instructions.commands


@pytest.mark.parametrize(
    "text", ["{", "[]", "{}", json.dumps({"kernels": {"k": {"type": "CT", "tloc": None}}})]
)
def test_broken_metadata_is_not_ignored(tmp_path, text):
    path = samples.save_application(tmp_path)
    path.with_suffix(".json").write_text(text)
    with pytest.raises(FormatError, match=r"app\.json: not Riallto metadata"):
        load_design(path)


def test_an_application_without_metadata_can_be_inspected(tmp_path):
    path = samples.save_application(tmp_path)
    path.with_suffix(".json").unlink()
    design = load_design(path)
    assert design.parameters == ()
    assert design.instructions.data == path.with_suffix(".seq").read_bytes()


def test_metadata_with_reordered_ports_is_refused(tmp_path):
    path = samples.save_application(tmp_path)
    metadata = path.with_suffix(".json")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()), sort_keys=True))
    with pytest.raises(FormatError, match=r"port 2 of tile \(0, 2\).*reordered"):
        load_design(path)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"gian": 1}, "no parameter 'gian'; the design has 'gain', 'level'"),
        ({"level": 1}, "ambiguous; name one of 'low.level', 'high.level'"),
        ({"gain": 32768}, "takes -32768 to 32767"),
        ({"low.level": -1}, "takes 0 to 255"),
        ({"high.level": 256}, "takes -128 to 255"),
        ({"gain": 1.5}, "takes an integer"),
        ({"gain": 1, "low.gain": 2}, "given twice"),
    ],
)
def test_bad_parameters(tmp_path, given, complaint):
    design = load_design(samples.save_application(tmp_path))
    with pytest.raises(UsageError, match=complaint):
        resolve_parameters(design.parameters, given)


@pytest.mark.parametrize("name", ["a\0b", "\ud800", "", ".", "a" * 300])
def test_a_name_that_no_file_can_have(name):
    with pytest.raises(UsageError):
        load_design(name)
