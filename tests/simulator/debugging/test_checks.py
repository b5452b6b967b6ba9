"""Each fault is named, and the sound code that resembles it is not."""

import numpy as np
import pytest

import aieplug
from aieplug.design.image import S2MM
from tests.corpus.cases import Case, case_names
from tests.simulator.debugging.programs import DATA, Example, corpus_runner
from tests.simulator.fabric.rig import CORE, feed

RETURN = "ret lr"
OUTPUT = "vst wl0, [p1, #0]"
ROUNDED = "; the hardware rounds the address down"


def test_a_misaligned_load():
    example = Example("padda [p0], #4", "here: vlda wl0, [p0, #0]", OUTPUT)
    assert example.warnings() == [
        f"{example.at('main')}: misaligned vector load from 0x71004 (table+0x4){ROUNDED}"
    ]
    assert np.array_equal(example.output[:8], DATA[:8])


def test_a_misaligned_store():
    example = Example("vlda wl0, [p0, #0]", "padda [p1], #16", f"here: {OUTPUT}")
    assert example.warnings() == [
        f"{example.at('main')}: misaligned vector store to 0x70410 (result+0x10){ROUNDED}"
    ]


def test_an_unaligned_load_that_is_shifted_into_place_is_sound():
    loads = "padda [p0], #4", "vlda wl0, [p0, #0]", "vlda wh0, [p0, #32]"
    example = Example(*loads, "movxm r2, #4", "vshift x0, x0, x0, r2", OUTPUT)
    assert not example.warnings()
    assert np.array_equal(example.output[:8], DATA[1:9])


@pytest.mark.parametrize("address", [0x100, 0x50000, 0x80000])  # (0, 2) has no west neighbour
def test_accesses_outside_the_memories(address):
    load, store = "here: lda r0, [p3, #0]", "there: st r2, [p3, #0]"
    example = Example(f"movxm p3, #{address}", load, store, "st r0, [p1, #0]")
    outside = f"{address:#x}, which is outside the tile's memories"
    assert example.warnings() == [
        f"{example.at('main')}: uses a value loaded from {outside}",
        f"{example.at('main', 'there')}: stores to {outside}",
    ]


def test_a_neighbours_memory_is_not_outside():
    assert not Example(
        "movxm p3, #0x60000", "st r0, [p3, #0]", "lda r0, [p3, #0]", "st r0, [p1, #0]"
    ).warnings()


@pytest.mark.parametrize(
    "use",
    [
        ["add r2, r0, #1", "st r2, [p1, #4]"],
        ["st r0, [p0, #0]", "lda r3, [p0, #0]", "st r3, [p1, #0]"],
        ["jz r0, #on", ".align 16\non: nop"],
        ["vbcst.32 x1, r0", "vadd.32 x0, x1, x2", OUTPUT],
    ],
    ids=["output", "through memory", "branch", "vector"],
)
def test_a_use_of_unwritten_memory(use):
    example = Example("jl #kernel", kernel=["here: lda r0, [p2, #8]", *use, RETURN])
    assert example.warnings() == [
        f"{example.at('kernel')}: uses a value loaded from 0x72008 (scratch+0x8),"
        " which nothing wrote"
    ]


@pytest.mark.parametrize(("zeroed", "count"), [(0, 1), (1, 0)])
def test_an_accumulator_that_was_never_cleared(zeroed, count):
    multiply = f"movxm r2, #{8 | zeroed}", "vmac cm0, cm0, x2, x4, r2"
    example = Example("vlda amll0, [p2, #0]", *multiply, "vst amll0, [p1, #0]")
    assert len(example.warnings()) == count


@pytest.mark.parametrize(
    "lines",
    [
        ["vlda wl0, [p2, #0]", "vlda wl0, [p0, #0]", OUTPUT],
        ["movxm p3, #0x80000", "vlda wl1, [p3, #0]"],
        ["lda r0, [p2, #0]", "st r0, [p2, #4]"],
        ["st.s8 r0, [p2, #1]", "lda r0, [p2, #0]", "st r0, [p1, #0]"],
        ["st r0, [p2, #0]", "vlda wl0, [p2, #0]", OUTPUT],
        ["vlda wl0, [p0, #0]", "vlda wh0, [p2, #0]", "vadd.32 x0, x0, x0", OUTPUT],
    ],
    ids=[
        "dropped",
        "beyond the end",
        "spilled",
        "part of a word",
        "part of a vector",
        "other half",
    ],
)
def test_values_that_do_not_matter_raise_no_alarm(lines):
    assert not Example(*lines).warnings()


def test_a_dma_writes_only_the_words_of_its_pattern():
    loads = "lda r0, [p2, #8]", "here: lda r2, [p2, #4]", "st r0, [p1, #0]", "st r2, [p1, #4]"
    example = Example("movxm r1, #-1", "acq #49, r1", *loads)
    image = example.image
    image.descriptor(CORE, 1, address=0x800, length=4, step0=2, release_lock=1, release_value=1)
    image.start(CORE, S2MM, 0, 1)
    collecting, image.stream.commands = image.stream.commands, []
    feed(image, 4)
    image.stream.commands += collecting
    (warning,) = example.warnings()
    assert warning.startswith(f"{example.at('main')}: uses a value loaded from 0x72004")


def frame(size):
    return [f"here: padda [sp], #{size}", "st r0, [sp, #-4]", f"padda [sp], #{-size}", RETURN]


def test_the_stack_runs_into_a_buffer():
    example = Example("jl #deep", deep=frame(1056))
    stack = "the stack, which begins at 0x70000, grows to 1056 bytes and runs into"
    assert example.warnings() == [f"{example.at('deep')}: {stack} result at 0x70400"]
    assert example.warnings(symbols=False) == [
        f"core (0, 2) at {example.labels['here']:#x}: {stack}"
        " the buffer of descriptor 0 of compute tile (0, 2) at 0x70400"
    ]


def test_a_stack_may_fill_its_room():
    assert not Example("jl #deep", deep=frame(1024)).warnings()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["here: jl #0"], "calls address 0"),
        (["movxm p3, #0", "here: jl p3"], "calls address 0"),
        (["movxm lr, #0", "here: ret lr"], "returns to address 0"),
    ],
)
def test_control_reaches_address_zero(lines, message):
    example = Example("jl #kernel", kernel=lines)
    with example.runner() as runner, pytest.raises(aieplug.Timeout) as raised:
        runner.run(np.zeros(16, np.int32), timeout=0.3)
    assert str(raised.value).startswith("core (0, 2) is running, in ")
    assert f"{example.at('kernel')}: {message}" in str(raised.value)


def narrowing(shift, value):
    """A kernel that narrows `value`, which is in every lane, to 16 bits."""
    load = f"movxm r2, #{value}", "vbcst.32 x2, r2", "vmov bml0, x2", f"movxm s0, #{shift}"
    return [*load, "here: vst.srs.s16.s32 bml0, s0, [p1, #0]", RETURN]


@pytest.mark.parametrize(
    ("register", "name", "kernel"),
    [("crRnd", "rounding", narrowing(1, 5)), ("crSat", "saturation", narrowing(0, 70000))],
)
def test_a_mode_left_by_an_earlier_kernel(register, name, kernel):
    first = [f"there: mov {register}, #1", RETURN]
    example = Example("jl #first", "jl #second", first=first, second=kernel)
    assert example.warnings() == [
        f"{example.at('second')}: the result depends on {name} mode 1, which an earlier kernel set"
        f" in first at {example.labels['there']:#x} and left behind"
    ]


@pytest.mark.parametrize(
    ("main", "first", "second"),
    [
        ([], [], narrowing(1, 5)),
        (["mov crRnd, #1"], [], narrowing(1, 5)),
        ([], ["mov crRnd, #1"], ["mov crRnd, #1", *narrowing(1, 5)]),
        (["mov crRnd, #1"], ["mov r5, crRnd", "mov crRnd, #8", "mov crRnd, r5"], narrowing(1, 5)),
        ([], ["mov crRnd, #1"], narrowing(1, 4)),
    ],
    ids=["as after reset", "set by the caller", "set again", "restored", "exact"],
)
def test_modes_that_are_meant_or_do_not_matter(main, first, second):
    example = Example(*main, "jl #first", "jl #second", first=[*first, RETURN], second=second)
    assert not example.warnings()


def test_a_place_is_reported_once():
    loop = ".align 16\nagain: st r0, [p3, #0]", "j #again"
    example = Example("movxm p3, #0", *loop, finish=())
    example.image.stream.commands.clear()
    example.image.stream.lock(CORE, 5, 1)
    with example.runner() as runner:
        assert [len(runner.run().warnings) for _ in range(2)] == [1, 0]


def test_an_unrolled_fault_does_not_flood_the_warnings():
    example = Example("movxm p3, #0", *["st r0, [p3], #4"] * 9, "here: st r0, [p3], #4")
    warnings = example.warnings()
    assert len(warnings) == 4
    assert warnings[-1].endswith(f"(and 6 more, the last in main at {example.labels['here']:#x})")


def test_findings_accompany_the_error_that_they_cause():
    example = Example(
        "lda r0, [p2, #0]",
        "movxm r2, #0x3000",
        "add r0, r0, r2",
        "mov p3, r0",
        "st r0, [p4, #0]",
        "j p3",
    )
    with pytest.raises(aieplug.DesignError, match=r"no program was loaded\n.*stores to 0x0"):
        example.runner()


@pytest.mark.parametrize("name", [*case_names("npu1/*"), "npu2/dd_add_bf16", "npu2/gemm_i8_16core"])
def test_no_false_alarm_on_real_designs(corpus, name):
    case = Case(name, corpus(name))
    buffers = case.buffers(np.random.default_rng(0))
    expected = case.expected([buffer.copy() for buffer in buffers])
    with corpus_runner(case, checks=True) as runner:
        warnings = [each for _ in range(case.runs) for each in runner.run(*buffers).warnings]
    assert not [each for each in warnings if each.startswith("core")]
    case.check(buffers, expected)
