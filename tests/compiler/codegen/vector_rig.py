"""Runs many of `vector_cases` in one program on a bare core, and compares them with NumPy."""

import re

import numpy as np

from aieplug.compiler import ir
from tests.compiler.bare import Bare
from tests.compiler.codegen.vector_cases import SCALAR, TYPES, families, llvm, wrap

SLOT = 512  # bytes for each vector
HEAD = "define void @kernel(ptr noalias align 64 %in, ptr noalias align 64 %out, i32 %s) {"


def read(body):
    return ir.read_module(f"{HEAD}\nentry:\n{body}\nret void\n}}")


def kernel(body, isa):
    return Bare(read(body), isa)


def spelled(text, lanes):
    return "".join(_spelled(line.strip(), lanes) + "\n" for line in re.split("\n|; ", text))


def _spelled(line, lanes):
    def splat(match):
        element = re.findall(r"<(\w+)>", line)[-1]
        number = match[1]
        if element == "bfloat":
            number = f"0xR{int(TYPES[element].type(float(number)).view(np.uint16)):04X}"
        return f"splat ({element} {number})"

    return re.sub(r"<(\w+)>", rf"<{lanes} x \1>", re.sub(r"\{(.*?)\}", splat, line))


def case_text(case, lanes, number):
    lines = []
    for slot, (name, type) in enumerate(zip("abc", case.inputs.split(), strict=False)):
        lines.append(f"%p{name} = getelementptr i8, ptr %in, i32 {(3 * number + slot) * SLOT}")
        lines.append(f"%{name} = load <{llvm(type)}>, ptr %p{name}, align 64")
    lines.append(case.text.replace("LANES", str(lanes)))
    lines.append(f"%pr = getelementptr i8, ptr %out, i32 {number * SLOT}")
    lines.append(f"store <{case.lanes or lanes} x {llvm(case.output)}> %r, ptr %pr, align 64")
    text = spelled("\n".join(lines), lanes)
    return re.sub(r"%(?!in\b|out\b|s\d*\b)(\w+)", rf"%\g<1>.{number}", text)


def body_text(cases, lanes):
    text = ""
    for bits in (8, 16, 32):
        scalar = f"trunc i32 %s to i{bits}" if bits < 32 else "add i32 %s, 0"
        t = f"<i{bits}>"
        text += f"""%t{bits} = {scalar}
            %u{bits} = insertelement {t} poison, i{bits} %t{bits}, i32 0
            %s{bits} = shufflevector {t} %u{bits}, {t} poison, <i32> zeroinitializer\n"""
    return spelled(text, lanes) + "".join(case_text(each, lanes, n) for n, each in enumerate(cases))


def awkward(rng, dtype, count):
    """Numbers of every size, with limits, ties, and for floats, near neighbours."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        numbers = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
        numbers >>= (rng.integers(0, limits.bits, count) * rng.integers(0, 2, count)).astype(dtype)
        edges = np.array([limits.min, limits.max, 0, 1, limits.max // 2 + 1], dtype)
    else:
        fractions = rng.integers(0, 1 << 23, count) & -1 << rng.integers(0, 23, count) * (
            rng.random(count) < 0.5
        )
        fractions ^= -rng.integers(0, 2, count) & (1 << 23) - 1
        exponents = np.rint(rng.normal(0, rng.choice([0.5, 4, 14], count)))
        numbers = (rng.choice([-1, 1], count) * (1 + fractions / 2**23) * 2**exponents).astype(
            dtype
        )
        edges = np.array([0, -0.0, 1, -1, 2.5, np.inf, -np.inf, np.nan, 3e38], dtype)
    return np.where(rng.random(count) < 0.2, rng.choice(edges, count), numbers)


def faults(cases, lanes, isa, rounds=4):
    run, rng, found = kernel(body_text(cases, lanes), isa), np.random.default_rng(lanes), {}
    for _ in range(rounds):
        inputs = [
            [(case.values or awkward)(rng, TYPES[type], lanes) for type in case.inputs.split()]
            for case in cases
        ]
        source, results = (np.zeros((len(cases), n, SLOT), np.uint8) for n in (3, 1))
        for number, arrays in enumerate(inputs):
            for slot, array in enumerate(arrays):
                source[number, slot, : array.nbytes] = array.view(np.uint8)
        run(source, results, SCALAR)
        for number, (case, arrays) in enumerate(zip(cases, inputs, strict=True)):
            dtype = TYPES[case.output]
            got = results[number, 0].view(dtype)[: case.lanes or lanes]
            with np.errstate(all="ignore"):
                want = case.expected(*arrays)
                if dtype.kind in "iu":
                    want = wrap(want.astype(object) + 0, case.output)
                    wrong = got != want
                else:
                    got, want = got.astype(float), want.astype(dtype).astype(float)
                    wrong = ~np.isclose(got, want, rtol=0, atol=case.tolerance, equal_nan=True)
            if wrong.any():
                lane = wrong.argmax()
                given = [array[lane % lanes] for array in arrays]
                found[number] = (
                    f"{case.text}: lane {lane} of {given} is {got[lane]}, not {want[lane]}"
                )
    assert not run.machine.core.take_warnings()
    return list(found.values())


def faults_in_batches(cases, lanes, isa):
    """A batch is as much as fits program memory."""
    batches = (cases[start : start + 10] for start in range(0, len(cases), 10))
    return [fault for batch in batches for fault in faults(batch, lanes, isa)]


if __name__ == "__main__":
    for isa in ("aie2", "aie2p"):
        for lanes in (16, 32, 64):
            cases = [case for family in families(lanes).values() for case in family]
            found = faults_in_batches(cases, lanes, isa)
            print(f"{isa}, {lanes} lanes: {len(found)} of {len(cases)} wrong", *found, sep="\n")
