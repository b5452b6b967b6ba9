"""Real compilers' output, against the compiler's own markers and scheduling log."""

import re

import pytest

from aieplug.errors import FormatError
from aieplug.profile.microcode import analyze
from tests.corpus.cases import case_names, read_manifest

MATMUL = "traces/aie2_matmul_i8_with_binary"
CASES = [*case_names("listings/*"), MATMUL]


def hardware_loops(analysis):
    loops = (loop for loop in analysis.loops if loop.kind == "hardware")
    return sorted((loop.function, loop.first, loop.last, loop.bundles) for loop in loops)


def figures(analysis):
    return sorted(
        (loop.function, loop.first, loop.last, loop.ii, loop.depth, *loop.slots.values())
        for loop in analysis.loops
    )


@pytest.mark.parametrize("case", [case for case in CASES if "loop" in read_manifest(case)])
def test_every_marked_loop_is_found(corpus, case):
    marked = read_manifest(case)["loop"]
    for file in {loop["file"] for loop in marked}:
        own = [loop for loop in marked if loop["file"] == file]
        analysis = analyze(corpus(case) / file)
        keys = ("function", "first", "last", "bundles")
        assert hardware_loops(analysis) == sorted(tuple(map(loop.get, keys)) for loop in own)
        assert analysis.programs[0].code.isa == read_manifest(case)["arch"].lower()
        iis = {(loop.function, loop.first): loop.ii for loop in analysis.loops}
        for loop in own:
            if "compiler_ii" in loop:
                assert iis[loop["function"], loop["first"]] == loop["compiler_ii"]


@pytest.mark.parametrize("case", CASES)
def test_every_bundle_is_nested_as_the_compiler_says(corpus, case):
    for path in corpus(case).glob("*.lst"):
        depth, expected = 0, []
        for line in path.read_text().splitlines():
            if line.startswith((".loop_nesting", ".text_segment", ".function_start")):
                depth = int(line.split()[1]) if "nesting" in line else 0
            elif re.match(r"\s*\d+\s+0x\w\w ", line):
                expected.append(depth)
        found = []
        for function in analyze(path).functions:
            inside = [line.address for loop in function.loops for line in loop.lines]
            found += [inside.count(line.address) for line in function.lines]
        assert found == expected, path.name


@pytest.mark.parametrize("case", [case for case in CASES if "aie1" not in case])
def test_a_bare_binary_gives_what_its_listing_does(corpus, case):
    for listing in corpus(case).glob("*.lst"):
        if (binary := listing.with_suffix("")).exists():
            assert figures(analyze(binary)) == figures(analyze(listing)), binary.name


def test_an_xclbin_gives_what_its_elf_does(corpus):
    folder = corpus(MATMUL)
    design, program = analyze(next(folder.glob("*.xclbin"))), analyze(folder / "core_0_2.elf")
    assert design.programs[0].code.tiles == [(0, 2)]
    assert sorted(row[1:] for row in figures(design)) == sorted(row[1:] for row in figures(program))


def test_a_listing_with_windows_line_ends(corpus):
    data = (corpus("listings/aie1_gemm_2019") / "core_26_2.elf.lst").read_bytes()
    saved = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")
    assert figures(analyze(saved)) == figures(analyze(data))


def test_an_aie1_binary_asks_for_its_listing(corpus):
    with pytest.raises(FormatError, match="give its listing"):
        analyze(corpus("listings/aie1_entropy_float") / "22_0")
