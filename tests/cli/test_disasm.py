"""`aieplug disasm` on NPU2 designs."""

from pathlib import Path


def test_a_full_elf_is_listed_by_kernel(aieplug, corpus):
    Path("design.elf").write_bytes((corpus("npu2/add_two_full_elf") / "design.elf").read_bytes())
    output = aieplug("disasm design.elf")
    assert output.startswith("// add_two:sequence on (0, 2)")
    assert "paddxm [sp]" in output
