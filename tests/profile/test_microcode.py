import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aieplug.arch.assembler import assemble
from aieplug.arch.isa import load_isa
from aieplug.errors import Error, FormatError
from aieplug.formats.code.elf import Elf, Section, Symbol, write_elf
from aieplug.profile.microcode import Elements, analyze


def nops(count):
    return "nop\n" * count


def program(text, name="kernel", isa="aie2"):
    code = assemble(f"{text}\nret lr\n{nops(5)}", load_isa(isa)).code
    symbols = (Symbol(name, 0, len(code), True),)
    return write_elf(Elf(isa, (Section(".text", 0, code, True, symbols),)))


def repeated(body, count=10, label="a"):
    *lines, last = body.strip().split("\n")
    setup = f"movxm ls, #{label}0\nmovxm le, #{label}1\nmova lc, #{count}\n{label}0:\n"
    return setup + "".join(f"{line}\n" for line in lines) + f"{label}1: {last}\n"


def only_loop(body, **options):
    (loop,) = analyze(program(repeated(body)), **options).loops
    return loop


def kinds(loop):
    return [finding.kind for finding in loop.findings]


SLOW_COPY = f"vlda wl0, [p0], #32\n{nops(6)}vst wl0, [p1], #32"
FAST_COPY = "vlda wl0, [p0], #32; vst wl0, [p1], #32"


@pytest.mark.parametrize("isa", ["aie2", "aie2p"])
def test_nested_loops_multiply_out(isa):
    inner = repeated("add r1, r1, #1\nst r1, [p1], #4\nnop", count=7)
    text = f"movxm p2, #outer\nouter:\n{inner}jnzd r0, r0, p2\n{nops(5)}"
    outer, inner = analyze(program(text, isa=isa)).loops
    assert (inner.kind, inner.depth, inner.trips, inner.ii) == ("hardware", 2, 7, 3)
    assert inner.parent == outer.first
    assert inner.latency == (1 + 3 + 2, True)
    assert (outer.kind, outer.bundles, outer.ii, outer.ii_is_exact) == ("branch", 12, 30, True)


def test_latency_counts_the_loops_before():
    text = repeated("add r1, r1, #1\nnop", count=20) + repeated("nop\nst r1, [p1], #4", label="b")
    first, second = analyze(program(text)).loops
    assert first.latency is None
    assert second.latency == (3 + 40 + 3 + 2, True)


def test_a_loop_with_a_choice_gives_its_longest_path():
    text = f"top: jz r1, #skip\n{nops(5)}{nops(4)}skip: jnz r0, #top\n{nops(5)}"
    (loop,) = analyze(program(text)).loops
    assert (loop.ii, loop.ii_is_exact) == (16, False)


def test_a_jump_backwards_is_not_always_a_loop():
    text = f"j #late\n{nops(5)}early: ret lr\n{nops(5)}.align 16\nlate: j #early\n{nops(5)}"
    assert not analyze(program(text)).loops


def test_a_tail_call_finds_a_function_that_has_no_symbol():
    bodies = {"main": "jl #wrapper", "end": "ret lr", "work": "ret lr", "wrapper": "j #work"}
    text = "".join(f".align 16\n{name}: {body}\n{nops(5)}" for name, body in bodies.items())
    assembly = assemble(text, load_isa("aie2"))
    stripped = write_elf(Elf("aie2", (Section(".text", 0, assembly.code, True),)))
    names = [function.name for function in analyze(stripped).functions]
    assert names == [hex(assembly.symbols[name]) for name in ("main", "work", "wrapper")]


def test_a_target_is_followed_through_the_stack():
    text = "movxm r3, #top\nst r3, [sp, #-4]\nmova r3, #0\ntop: lda p2, [sp, #-4]\n"
    analysis = analyze(program(f"{text}{nops(6)}jnzd r0, r0, p2\n{nops(5)}"))
    assert [loop.ii for loop in analysis.loops] == [13]
    assert "a loop may be missing" in analyze(program(f"jnzd r0, r0, p2\n{nops(5)}")).warnings[0]


def test_the_busiest_slot_bounds_the_ii():
    loop = only_loop("vldb wl0, [p0], #32; vclr cm0\nvldb wh0, [p0], #32\nmovxm r0, #70000\nnop")
    assert (loop.ii, loop.least_ii, loop.busiest_slot) == (4, 2, "load B")
    assert list(loop.slots.values()) == [0, 2, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("body", "elements"),
    [
        ("vst.srs.s16.s32 bml0, s0, [p1], #32", 16),
        ("vst.srs.s8.s32 cm0, s0, [p1], #32", 32),
        ("vadd.16 x0, x1, x2\nvst wl0, [p1], #32\nvst wh0, [p1], #32", 32),
        ("st.s8 r0, [p1], #1", 1),
        ("vst wl0, [sp, #-32]", None),
        (FAST_COPY, None),
    ],
)
def test_elements_are_counted_where_their_type_shows(body, elements):
    assert only_loop(body).elements == elements


def test_elements_can_be_given():
    assert only_loop(SLOW_COPY, elements=Elements(bits=16)).cycles_per_element == 8 / 16
    assert only_loop(SLOW_COPY, elements=Elements(each=2)).cycles_per_element == 4


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (FAST_COPY, []),
        (SLOW_COPY, ["load-wait"]),
        (f"{nops(3)}vst wl0, [p1], #32\nvlda wl0, [p0], #32\n{nops(3)}", ["load-wait"]),
        (f"vmul cm0, x0, x1, r0\n{nops(4)}vst.srs.s8.s32 cm0, s0, [p1], #32", ["vector-wait"]),
        (f"vlda wl0, [p0], #32\n{nops(6)}add r0, r0, #1", []),
        ("vlda wl0, [sp, #-32]", ["spill-loads"]),
        ("vlda wl0, [sp, #-32]\nvst wl1, [sp, #-64]", ["spills"]),
        ("vextract.s32 r0, x0, r16", ["cross-lane"]),
        (f"jl p3\n{nops(6)}", ["call"]),
        (f"acq #1, r0\njl p3\n{nops(6)}", []),
    ],
)
def test_findings(body, expected):
    assert kinds(only_loop(body)) == expected


def test_a_finding_points_at_its_run():
    loop = only_loop(SLOW_COPY)
    assert loop.findings[0].addresses == (loop.lines[1].address,)
    assert "6 NOPs" in loop.findings[0].message
    assert "__restrict" in loop.findings[0].advice


# A model-written AIE1 loop: text, executions, cycles.
AIE1 = [
    ("MOV.s10 lc, #50; MOV.u20 ls, #8", 1, 1),
    ("NOP; MOV.u20 le, #44", 1, 1),
    ("VLDA wr0, [p0], #32;VFPMUL wd1, r4, ya, r12, cl3, wc1, #0, cl3, #0, cl4", 50, 75),
    *[("NOP", 50, 50)] * 7,
    ("VMOV wc1, wd1", 50, 50),
    ("VST wc1, [p1], #32", 50, 50),
]


def text_profile():
    rows = [
        ("PC", "Instruction", "Assembly", "Exe-count", "Cycles"),
        ("-" * 10, "-" * 12, "-" * 80, "-" * 10, "-" * 10),
        *((4 * n, "00 00 00 03", *row) for n, row in enumerate(AIE1)),
    ]
    table = "".join("    {:>10} {:12} {:80} {:>10} {:>10}\r\n".format(*row) for row in rows)
    return f"Profiling information for a core\r\n\r\nFunction detail: f<1> _Z1f\r\n\r\n{table}"


def xml_profile():
    rows = "".join(
        f"<instruction><address>{4 * n}</address>{'<word>0x00</word>' * 4}<assembly>{text}"
        f"</assembly><execute_count>{runs}</execute_count><cycle_count>{cycles}</cycle_count>"
        "</instruction>"
        for n, (text, runs, cycles) in enumerate(AIE1)
    )
    name = "<mangled_function_name>_Z1f</mangled_function_name>"
    return f'<?xml version="1.0"?>\n<profile><function>{name}{rows}</function></profile>'


@pytest.mark.parametrize("make", [text_profile, xml_profile])
def test_an_aiesimulator_profile(make):
    (loop,) = analyze(make().encode()).loops
    assert (loop.function, loop.first, loop.last, loop.ii, loop.trips) == ("_Z1f", 8, 44, 10, 50)
    assert (loop.iterations, loop.measured_ii, loop.elements) == (50, 10.5, 8)
    assert kinds(loop) == ["vector-wait"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"int main() {}", "no microcode"),
        (b"Function profiling report information", "profile_instr"),
        (xml_profile().encode()[:300], "damaged"),
    ],
)
def test_other_files_are_refused(data, cause):
    with pytest.raises(FormatError, match=cause):
        analyze(data)


def listing(texts):
    return "".join(f"{2 * n} 0x00 0x01 {text}\n" for n, text in enumerate(texts)).encode()


def branches_back(targets):
    """For each target, a store and a branch to it, in 14 bytes."""
    return [x for to in targets for x in ("ST r0, [p0]", f"BNEZ r1,#{to}", *["NOP"] * 5)]


def test_only_the_first_loops_of_a_vast_function_get_a_latency():
    analysis = analyze(listing(branches_back(range(0, 14 * 130, 14))))
    assert [loop.ii for loop in analysis.loops] == [7] * 130
    assert [x.latency and x.latency.cycles for x in analysis.loops[126:]] == [883, 890, None, None]
    assert "only the first 128 loops" in analysis.warnings[0]


def test_loops_may_be_nested_64_deep():
    def nested(depth):
        return listing(["NOP"] * depth + branches_back(reversed(range(0, 2 * depth, 2))))

    assert max(loop.depth for loop in analyze(nested(64)).loops) == 64
    with pytest.raises(FormatError, match="nested more than 64 deep"):
        analyze(nested(65))


@given(st.data())
def test_any_flow_of_control_gives_sound_loops(data):
    targets = st.integers(0, 24).map(lambda n: 2 * n)
    forms = ["J #{}", "BNEZ r1,#{}", "JAL #{}", "MOV.u20 ls, #{}", "MOV.u20 le, #{}", "J", "ST"]
    operation = st.just("NOP") | st.builds(str.format, st.sampled_from(forms), targets)
    texts = data.draw(st.lists(operation, min_size=25, max_size=25))
    for loop in analyze(listing(texts)).loops:
        assert 1 <= loop.least_ii <= len(loop.lines)
        assert 1 <= loop.ii <= len(loop.lines)


@given(st.data())
def test_a_damaged_elf_never_crashes(data):
    file = bytearray(program(repeated(SLOW_COPY)))
    file[data.draw(st.integers(0, len(file) - 1))] = data.draw(st.integers(0, 255))
    with suppress(Error):
        assert all(loop.first <= loop.last for loop in analyze(bytes(file)).loops)


def test_the_command(command, tmp_path):
    name = "copy[bold]\x1b[2J"
    (tmp_path / "slow").write_bytes(program(repeated(SLOW_COPY), name))
    (tmp_path / "fast").write_bytes(program(repeated(FAST_COPY), name))

    def run(line, status=0):
        return command(f"analyze {line}", status)

    (loop,) = json.loads(run("slow --json"))["loops"]
    assert (loop["function"], loop["bundles"], loop["ii"]) == (name, 8, 8)
    (pair,) = json.loads(run("slow fast --json --element-bits 32"))["pairs"]
    assert [pair[side]["cycles_per_element"] for side in ("before", "after")] == [1, 0.125]
    for line in ("slow --code", "slow fast"):
        shown = run(line)
        assert "copy[bold]\\x1b[2J" in shown
        assert "\x1b[2J" not in shown
        assert "__restrict" in shown
    assert "no loop begins" in run("slow --elements 0x999=4", 1)
    assert "takes a count" in run("slow --elements many", 1)
    assert "loops are in: copy" in run("slow --function other", 1)
