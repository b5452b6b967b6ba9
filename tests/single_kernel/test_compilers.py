"""Kernels from Peano and Chess."""

import json
import os
import runpy
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

from aieplug import CompileError, UsageError
from aieplug.log import include_dir
from aieplug.single_kernel import IN, IN_OUT, Kernel, peano
from tests.corpus.cases import MANIFESTS


def test_peanos_exponential_with_its_tables(corpus):
    folder = corpus("objects/aie2")
    reference = runpy.run_path(str(MANIFESTS / "npu1/exp_bf16_lut/reference.py"))
    source, out = reference["buffers"](np.random.default_rng(0))
    objects = [folder / "peano_exp__exp.o", folder / "peano_exp__lut_based_ops.o"]
    Kernel("exp_bf16_1024", objects, [IN, IN_OUT]).run(source, out, piece=1024, cores=4)
    expected = reference["expected"]([source, out])[1]
    np.testing.assert_array_equal(out.view(np.uint16), expected.view(np.uint16))


def test_peanos_sum_on_npu2(corpus):
    a, b = np.random.default_rng(0).integers(-60, 60, (2, 10 * 4096)).astype(bfloat16)
    expected = a + b
    kernel = Kernel("add_gp_g", corpus("objects/aie2p") / "attention_fused.o", [IN, IN_OUT])
    kernel.run(a, b, piece=4096, cores=2, device="npu2")
    np.testing.assert_array_equal(b, expected)
    with pytest.raises(UsageError, match="aie2p code: give device='npu2'"):
        kernel.run(a, b, piece=4096)


def test_chess_multiplies_a_batch_of_matrices(corpus):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (2, 3, 32, 32), np.int8)
    c = rng.integers(-999, 999, (3, 32, 32), np.int32)
    expected = c + a.astype(np.int32) @ b
    path = corpus("objects/aie2") / "chess_matmul__mm_b_row_maj_32x32x32_i8_i32.o"
    Kernel("matmul_scalar_i8_i32", path).run(a, b, c, size=3, piece=1)
    np.testing.assert_array_equal(c, expected)


def test_the_runtime_serves_an_objects_call_of_memset(corpus):
    out = np.ones(1025, np.int32)
    path = corpus("objects/aie2") / "chess_matmul__mm_b_row_maj_32x32x32_i8_i32.o"
    Kernel("zero_scalar_i32", path).run(out)
    assert out.tolist() == [0] * 1024 + [1]


FAKE = """#!{python}
import json, pathlib, sys
here = pathlib.Path(__file__).parent
source = sys.stdin.read()
if "mistake" in source:
    sys.exit("<stdin>:1:1: error: a \\x1b[2Jmistake")
if "-E" in sys.argv:
    print(source, (here / "header").read_text())
else:
    with (here / "calls").open("a") as calls:
        print(json.dumps(sys.argv[1:]), file=calls)
    pathlib.Path(sys.argv[-1]).write_bytes(pathlib.Path({object!r}).read_bytes())
"""


@pytest.fixture
def fake(corpus, tmp_path, monkeypatch):
    """The bin folder of a stand-in for Peano, which notes its arguments and gives a real object."""
    if os.name == "nt":
        pytest.skip("the stand-in is a script, which Windows does not start")
    folder = tmp_path / "peano" / "bin"
    folder.mkdir(parents=True)
    made = str(corpus("objects/aie2p") / "copy_tile.o")
    (folder / "clang++").write_text(FAKE.format(python=sys.executable, object=made))
    (folder / "clang++").chmod(0o755)
    (folder / "header").write_text("old")
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(folder.parent))
    monkeypatch.setenv("MLIR_AIE_INSTALL_DIR", str(tmp_path / "mlir_aie"))
    monkeypatch.setenv("AIEPLUG_CACHE", str(tmp_path / "cache"))
    return folder


def test_the_command_line_is_mlir_aies_and_a_changed_header_compiles_again(fake, tmp_path):
    for header in "old", "old", "new":
        (fake / "header").write_text(header)
        assert "copy_tile_pythoc" in peano.compile_cpp("code", "aie2p", flags=["-DN=4"]).exports
    first, _ = map(json.loads, (fake / "calls").read_text().splitlines())
    wanted = "-O2 -std=c++20 --target=aie2p-none-unknown-elf -DNDEBUG -Wno-parentheses -c -DN=4"
    assert {*wanted.split(), f"-I{include_dir()}", f"-I{tmp_path}/mlir_aie/include"} <= {*first}


def test_the_compilers_message_is_shown_as_text(fake):
    with pytest.raises(CompileError, match=r"1:1: error: a \\x1b\[2Jmistake"):
        peano.compile_cpp("mistake", "aie2p")


def test_a_clang_on_the_path_counts_only_with_aie_libraries(fake, monkeypatch):
    monkeypatch.delenv("PEANO_INSTALL_DIR")
    monkeypatch.setattr(peano, "_wheel", lambda *names: [])
    monkeypatch.setenv("PATH", str(fake))
    with pytest.raises(UsageError, match="Peano is not installed"):
        peano.compile_cpp("code", "aie2p")
    (fake.parent / "lib" / "aie2p-none-unknown-elf").mkdir(parents=True)
    assert peano.find_peano() == fake / "clang++"


ON_THE_API = """
#include <aie_api/aie.hpp>
#include <aieplug/printf.h>

extern "C" void twice(const int32_t *in, int32_t *out, int count) {
    for (int i = 0; i < count; i += 16) {
        auto v = aie::load_v<16>(in + i);
        aie::store_v(out + i, aie::add(v, v));
    }
    aieplug::printf("%d done\\n", count);
}
"""


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_cpp_on_the_aie_api_from_source(device):
    if not peano.find_peano():
        pytest.skip(peano.NOT_INSTALLED)
    source, out = np.arange(1024, dtype=np.int32), np.zeros(1024, np.int32)
    kernel = Kernel("twice", lambda isa: peano.compile_cpp(ON_THE_API, isa))
    result = kernel.run(source, out, 1024, device=device)
    np.testing.assert_array_equal(out, 2 * source)
    assert result.log.texts == ["1024 done\n"]
