"""Seeded kernels that nobody would write: every kind of Python's syntax, and damaged C and IR.

    python -m tests.compiler.frontends.odd_kernels python|cpp|opencl|ir SEED COUNT [DEVICE]

prints each that gives neither a result nor an `aieplug.Error`. With a device, those that compile
are run on the simulator, and Python's are compared with what Python makes of them.
"""

import random
import re
import sys
import traceback
import warnings
from textwrap import indent

import numpy as np

import aieplug
from aieplug.compiler import ir
from aieplug.compiler.frontends.python import lower
from aieplug.compiler.ir.optimiser import verified
from aieplug.compiler.packetizer import packetize
from tests.compiler.random_kernels import Case, on_device

SIZE = 40
USUAL = "s[i], s[i], d[i], x, y, i, n, 0, 1, 2, 3, 7, -1, 255, TABLE[i], np.int16(s[i]), s[i] > 0"
ODD = """s, TABLE, None, True, ..., 'a', b'', 1j, 0.5, 1e400, (), 2**31, 2**32 - 1, 2**63, -2**63,
2**64 - 1, 10**30, np, len, np.int8, range(n), range(10**12), np.float32(x), np.uint64(n),
np.uint8(3), np.bool_(y), bfloat16(i), int(y), np.zeros(3, np.int8), kernel, missing"""
FUNCTIONS = """abs min max sum int float bool len round pow divmod range zip enumerate tuple list
np.int8 np.uint8 np.uint32 np.int64 np.uint64 np.float32 np.where np.clip np.sign np.minimum
np.floor np.fmod np.square np.isnan np.logical_and np.array np.full np.arange np.power
aieplug.shift_right aieplug.saturate aieplug.global_id aieplug.printf"""
OPERATORS = "+ + - * // % / ** << >> & | ^ < <= == != and or in is @"
# Each E becomes an expression, F a function, O an operator and B a block.
EXPRESSIONS = [
    *["(E O E)"] * 14,
    *["F(E)", "F(E, E)"] * 4,
    *("F(E, E, E)", "F(E, dtype=E)", "(E if E else E)", "(-E)", "(~E)", "(not E)", "(E < E < E)"),
    *("s[int(E) & 31]", "(E, E)[i & 1]", "(y := E)", "(E).astype(F)", "(E).view(F)"),
    "sum(E for y in (E, E))",
]
ODD_EXPRESSIONS = [
    *("(E)[E]", "(E)[E, E]", "(E)[E:E]", "(E, E)", "[E]", "{E}", "{E: E}", "(E).shape", "(E)()"),
    *("(E).bit_length()", "(lambda: E)", "F(*E)", "F(**E)", "f'{x}'", "(yield E)", "(await E)"),
    *("[E for y in E if E]", "{E for y in E}", "{E: E for y in E}"),
]
STATEMENTS = [
    *["d[i] = E", "d[i] += E", "x = E", "y = E"] * 4,
    *("x += E", "x, y = E, E", "if E:\nB", "if E:\nB\nelse:\nB", "if E:\n    return"),
    *("for y in range(int(E) & 3):\nB", "for y in (E, E):\nB\nelse:\nB"),
    "for _ in range(n):\nB\n    if E:\n        break",
    "while E:\nB\n    break",
]
ODD_STATEMENTS = [
    *("x, y = E", "x, *y = E", "(E)[E] = E", "(E).x = E", "x: E = E", "E", "assert E, E", "del x"),
    *("return E", "raise E", "break", "continue", "global z", "import z", "with E:\nB"),
    *("try:\nB\nfinally:\nB", "def f():\nB", "class C:\nB", "for y in E:\nB\n    break"),
    "match E:\n    case 1:\n        pass",
]

CPP = r"""#include <algorithm>
#include <cstring>
struct Pair { short low; unsigned char high; };
static const Pair pairs[4] = {{1, 2}, {-3, 4}, {5, 250}, {7, 8}};
template <class T> static T twice(T x) { return x + x; }
extern "C" void kernel(int *d, const int *s, int n) {
    long long total = 0;
    unsigned kept[8] = {0};
    for (int i = 0; i < 40; i++) {
        float half = s[i] * 0.5f;
        switch (s[i] & 3) { case 0: total += twice(s[i]); break; case 2: kept[i % 8] ^= i; }
        d[i] = std::min(s[i] / 3, n) + pairs[i & 3].high + (int)half + (total >> 2) + kept[1];
    }
}
"""
OPENCL = r"""__constant uchar weights[4] = {1, 2, 3, 250};
__kernel void weigh(__global int *d, __global const int *s, int n) {
    int i = get_global_id(0);
    short total = 0;
    for (uint k = 0; k < 4; k++) total = add_sat(total, (short)(s[(i + k) % 40] * weights[k]));
    if (i > n && total != 7) d[i] = clamp(total / 3, -99, 99) + convert_uchar_sat(s[i] * 2.5f);
    else atomic_add(d, abs(s[i]) >> 1);
}
"""
_TOKEN = re.compile(r"[\w.]+|[<>=!+&|^-]+|\S")
_KINDS = [
    ["char", "short", "int", "unsigned", "long", "float", "double", "bool"],
    ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "<", ">", "==", "!=", "&&", "||"],
    ["0", "1", "2", "3", "4", "7", "8", "31", "40", "250", "2147483647", "4294967296", "0.5f"],
    ["i1", "i8", "i16", "i32", "i64", "i0", "i99999", "float", "ptr", "void", "fp128"],
]


def arguments():
    return [np.zeros(SIZE, np.int32), np.arange(SIZE, dtype=np.int32) * 37 % 101 - 30, np.int32(5)]


def case_of(body, before=""):
    """A Python kernel of arrays d and s, a number n and an id i."""
    header = "def kernel(d: aieplug.InOut[np.int32], s: aieplug.In[np.int32], n: np.int32):"
    lines = [before, header, "    i = aieplug.global_id()", indent(body, "    ")]
    return Case(lines, arguments(), (SIZE,))


def odd_python(seed):
    chance = random.Random(seed)
    oddness = chance.choice([0, 0.02, 0.1])

    def pick(usual, odd):
        return chance.choice(odd if chance.random() < oddness else usual)

    def expression(depth):
        if depth <= 0 or chance.random() < 0.2:
            return pick(USUAL.split(", "), re.split(r",\s(?!np.int8\))", ODD))
        return filled(pick(EXPRESSIONS, ODD_EXPRESSIONS), depth - 1)

    def block(depth):
        usual = [each for each in STATEMENTS if depth > 0 or "B" not in each]
        forms = (pick(usual, ODD_STATEMENTS) for _ in range(chance.randint(1, 2)))
        return "\n".join(filled(form, depth) for form in forms)

    def filled(form, depth):
        parts = {
            "E": lambda: expression(depth),
            "F": lambda: chance.choice(FUNCTIONS.split()),
            "O": lambda: chance.choice(OPERATORS.split()),
            "B": lambda: indent(block(depth - 1), "    "),
        }
        return re.sub(r"\b[EFOB]\b", lambda letter: parts[letter[0]](), form)

    return case_of(f"x, y = s[i], n\n{block(2)}\nd[i] ^= np.int32(x) + np.int32(y)")


def damaged(text, seed):
    """With a few tokens changed: mostly for others of their kind, so that many still compile."""
    chance = random.Random(seed)
    for _ in range(chance.randint(1, 3)):
        tokens = list(_TOKEN.finditer(text))
        alike = [(token, kind) for token in tokens for kind in _KINDS if token[0] in kind]
        token, others = chance.choice(alike)
        if chance.random() < 0.25:
            token, others = chance.choice(tokens), ["", *(each[0] for each in tokens[::9])]
        text = text[: token.start()] + chance.choice(others) + text[token.end() :]
    return text


def sound_ir():
    body = "for k in range(n):\n    d[i] += TABLE[s[i + 0 * k] & 255] * np.float32(0.5)"
    kernel = lower(case_of(body).function(), arguments(), SIZE)
    return str(verified(ir.print_module(packetize(kernel, "aie2").module)))


def try_python(seed, device=None):
    """Whether it compiles. An error must quote its line."""
    case = odd_python(seed)
    try:
        function = case.function()
    except SyntaxError:
        return False
    try:
        packetize(lower(function, case.fresh_arguments(), SIZE), "aie2")
    except aieplug.CompileError as error:
        assert "^" in str(error) or "kept no source" in str(error), case.source
        return False
    try:
        is_defined = device and case.expected()
    except Exception:  # Python itself has no answer
        return True
    assert not is_defined or not (fault := case.fault(on_device(device))), f"{fault}\n{case.source}"
    return True


def try_c(text, seed, device=None):
    try:
        kernel = aieplug.cpp_kernel(damaged(text, seed))
        options = {"size": SIZE if text is OPENCL else None, "device": device or "npu1"}
        if device:
            kernel.run(*arguments(), **options, backend="sim", timeout=5)
        else:
            kernel.build(*arguments(), **options)
    except aieplug.Error:
        return False
    return True


def try_ir(text, seed):
    try:
        ir.read_module(damaged(text, seed))
    except aieplug.CompileError:
        return False
    return True


def main(language, first, count, device=None):
    warnings.simplefilter("ignore")
    text = sound_ir() if language == "ir" else {"cpp": CPP, "opencl": OPENCL}.get(language)
    compiled = 0
    for seed in range(int(first), int(first) + int(count)):
        try:
            if language == "python":
                compiled += try_python(seed, device)
            else:
                compiled += try_ir(text, seed) if language == "ir" else try_c(text, seed, device)
        except Exception:
            print(f"# seed {seed}\n{traceback.format_exc(-1)}", flush=True)
    print(f"{compiled} of {count} compiled")


if __name__ == "__main__":
    main(*sys.argv[1:])
