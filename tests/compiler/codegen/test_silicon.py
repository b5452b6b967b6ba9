"""The compiler and the simulator could share a mistake, so code is held to the vendors' ways."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from aieplug.arch.assembler import assemble
from aieplug.arch.isa import load_isa
from aieplug.compiler import ir
from aieplug.compiler.frontends.language import In, Out, global_id
from aieplug.compiler.frontends.python import lower
from aieplug.compiler.ir.optimiser import simplified
from aieplug.compiler.packetizer import packetize
from tests.arch.test_corpus_decode import design_programs, elf_programs, isa_of, xclbin_programs
from tests.compiler.bare import Bare
from tests.compiler.codegen.random_ir import Program
from tests.compiler.verifier import Listing

FROM_PEANO = ["npu1/add_bf16", "npu1/exp_bf16_lut", "npu1/matmul_i16_1core", "npu1/scale_f32_relay"]
FROM_PEANO += ["npu2/attention_fused_cascade", "npu2/gemm_i8_16core", "npu2/gemm_bfp16_32core"]
# Between them, these have the closest use of every kind in the whole corpus.
CLOSEST = {
    "aie2": [
        "decode/aie2",
        "listings/aie2_matmul_32",
        "npu1/riallto_edge_detect_720p",
        "npu1/add_bf16",
        "npu1/matmul_i16_16core",
    ],
    "aie2p": [
        "decode/aie2p",
        "npu2/dd_transpose_u16",
        "npu2/dd_conv3x3_bfp16",
        "npu2/attention_fused_cascade",
    ],
}
FILL = "nop\n" * 8
FULL = "nopa; nopb; nops; nopxm; nopv\n"
SET_UP = "movxm ls, #first\nmovxm le, #last\n.align 16\nfirst:\n"


def vendor_listings(corpus, case):
    folder = corpus(case)
    programs = elf_programs(folder) | xclbin_programs(folder) | design_programs(folder)
    # A design's cores mostly have the same program but for a few addresses.
    return [Listing(code, isa_of(case)) for code in {len(x): x for x in sorted(programs)}.values()]


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("mul r0, r1, r2\nadd r3, r4, r5", "r_wx"),
        ("lda r0, [p0, #0]\n" + "nop\n" * 5 + "mova r1, #0", "r_wa"),
        ("lda r0, [p0, #0]\n" + "nop\n" * 5 + "movx r0, #0", "r0"),
        ("st.s8 r0, [p0, #0]\nnop\nnop\nvldb wl0, [p1, #0]", "part_word"),
        ("vst.srs.s8.s32 cm0, s0, [p0, #0]\nnop\nvst wl0, [p1, #0]", "store"),
        ("st r0, [p0, #0]\nnop\nrel #48, r1", "access before a lock"),
        ("acq #48, r1\nnop\nlda r0, [p0, #0]", "access after a lock"),
        ("j #6\n" + FILL, "unaligned target"),
        ("ret lr\nlda r0, [p0, #0]\n" + FILL, "a result in flight between functions"),
        (SET_UP + "last:\n" + FULL, "a loop is set up too near its end"),
        (SET_UP + FULL * 7 + "last: nop", "unaligned loop"),
        (
            SET_UP + FULL * 7 + "last: st.s8 r0, [p0, #0]" + FULL[4:],
            "a part-word store ends a loop",
        ),
    ],
)
def test_the_verifier_finds(text, rule):
    isa = load_isa("aie2")
    assert {each[0] for each in Listing(assemble(text, isa).code, isa).violations()} == {rule}


@pytest.mark.parametrize("case", FROM_PEANO)
def test_the_tables_claim_no_port_that_peano_shares(corpus, case):
    for listing in vendor_listings(corpus, case):
        assert [each for each in listing.violations() if " " not in each[0]] == []


def blend(out: Out[np.uint8], a: In[np.uint8], b: In[np.int16], gain: np.int16):
    i = global_id()
    out[i] = min(max((a[i] * gain + b[2 * i + 1]) >> 3, 0), 255) if a[i + 1] > 9 else b[i]


def scale(out: Out[bfloat16], a: In[bfloat16], b: In[np.float32], gain: np.float32):
    i = global_id()
    out[i] = a[i] * a[i] + b[i] * gain


def our_listings(isa):
    modules = [(ir.print_module(Program(seed).module), "main") for seed in range(5)]
    for kernel, types in [(blend, "u1 u1 i2"), (scale, "bfloat16 bfloat16 f4")]:
        arrays = [np.zeros(2048, each) for each in types.split()]
        lowered = simplified(lower(kernel, [*arrays, arrays[2][0]], (512,)))
        modules.append((packetize(lowered, isa).module, kernel.__name__))
    return [
        Listing(Bare(module, isa, name).program.code, load_isa(isa)) for module, name in modules
    ]


@pytest.mark.parametrize("isa", ["aie2", "aie2p"])
def test_no_use_is_closer_to_its_value_than_in_the_corpus(corpus, isa):
    theirs, ours = {}, {}
    for case in CLOSEST[isa]:
        for listing in vendor_listings(corpus, case):
            listing.closest_uses(theirs)
    for listing in our_listings(isa):
        assert not list(listing.violations())
        listing.closest_uses(ours)
    assert len(ours) > 15
    for kind, distance in ours.items():
        landed = kind[1]  # a reader that issues after the write's stage cannot be too early
        assert distance >= min(landed, theirs.get(kind, landed)), kind
