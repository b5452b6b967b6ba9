"""Seeded random kernels whose variables are Python's ints, or have a type for each path.

    python -m tests.compiler.frontends.random_integers SEED COUNT [host|npu1|npu2]

prints each kernel that goes wrong. One may be refused, but only for an int beyond 64 bits.
"""

import random
import sys
from collections import Counter

import numpy as np

from tests.compiler.random_kernels import Case, on_device, on_host

INPUTS = {"u8": "uint8", "i16": "int16", "i32": "int32", "u32": "uint32", "f32": "float32"}
VARIABLES = ("a", "b", "c")
LENGTH = 12
CONSTANTS = (0, 0, 1, 1, 2, 3, 7, 31, 100, 100, 255, -1, -5, 30000, 2**31 - 1, 2**32, 2**62)
MASKS = (255, 0xFFFF, 2**31 - 1, 2**32 - 1, 2**64 - 1)
FAIR_REFUSALS = ("may pass 64 bits", "does not fit", "on one path and a float on another")


class Generator:
    def __init__(self, seed):
        self.random, self.numpy = random.Random(seed), np.random.default_rng(seed)
        self.typed_share = self.pick(0, 0, 0.3, 0.8)  # of the loads, which int() does not convert
        self.has_floats = self.typed_share and self.random.random() < 0.3
        names = [name for name in INPUTS if self.has_floats or name != "f32"]
        self.inputs = self.random.sample(names, 2)
        self.counters, self.lines = [], []

    def pick(self, *choices):
        return self.random.choice(choices)

    def load(self):
        name = self.pick(*self.inputs)
        text = f"{name}[{self.pick('i', *(f'{each} % {LENGTH}' for each in self.counters))}]"
        return text if self.random.random() < self.typed_share else f"int({text})"

    def constant(self):
        is_float = self.has_floats and self.random.random() < 0.4
        return f"({self.pick(0.0, 0.1, 1.0, -2.5) if is_float else self.pick(*CONSTANTS)})"

    def expression(self, depth):
        if depth == 0 or self.random.random() < 0.2:
            loads = self.load(), self.load()
            return self.pick(*VARIABLES, *loads, self.constant(), "n", "i", *self.counters)
        a, b = self.expression(depth - 1), self.pick(self.expression(depth - 1), self.constant())
        forms = [f"({a} {op} {b})" for op in "++-*"]
        forms += [f"{name}({a}, {b})" for name in ("min", "max", "min", "max", "np.maximum")]
        forms += [f"abs({a})", f"({a} if {self.condition()} else {b})", f"({a} + ({b} > 3))"]
        if self.has_floats:
            return self.pick(*forms, f"({a} / 3)")
        forms += [f"({a} {op} {b})" for op in "&|^"] + [f"(-{a})", f"({a} or {b})", f"int({a})"]
        forms += [f"({a} {op} {self.pick(1, 3, 7, 33, 'i')})" for op in ("<<", ">>")]
        forms += [f"({a} {op} {self.pick(2, 3, 10, -7, f'({b} | 1)')})" for op in ("//", "%")]
        return self.pick(*forms, *[f"(int({a}) & {self.pick(*MASKS)})"] * 2)

    def condition(self):
        left, right = self.pick(*VARIABLES, self.load()), self.expression(0)
        simple = f"{left} {self.pick('<', '<=', '>', '>=', '==', '!=')} {right}"
        if self.random.random() < 0.25:
            return f"({simple} {self.pick('and', 'or', 'and not')} {self.condition()})"
        return simple

    def block(self, indent, depth):
        pad = "    " * indent
        for _ in range(self.random.randint(1, 3)):
            kind = self.pick("if", "loop", "=", "=", "+=", "+=") if depth else self.pick("=", "+=")
            if kind == "if":
                self.lines.append(f"{pad}if {self.condition()}:")
                self.block(indent + 1, depth - 1)
                jump = self.pick("break", "continue", "pass", "pass") if self.counters else "pass"
                self.lines += [f"{pad}    {jump}", f"{pad}else:"]
                self.block(indent + 1, 0)
            elif kind == "loop":
                self.loop(indent, depth)
            else:
                value = self.expression(self.pick(0, 1, 1, 2))
                self.lines.append(f"{pad}{self.pick(*VARIABLES)} {kind} {value}")

    def loop(self, indent, depth):
        pad, counter = "    " * indent, f"k{indent}"
        end = self.pick("3", "70", "n", "int(u8[i]) & 7")
        if self.random.random() < 0.6:
            far = "-n << 28, n << 28, 2**30"
            ends = self.pick(end, end, f"{end}, -2, -1", far, "i, n, (i & 2) - 1")
            self.lines.append(f"{pad}for {counter} in range({ends}):")
        else:
            test = f"{counter} {self.pick('<', '<', '!=')} ({end})"
            self.lines += [f"{pad}{counter} = 0", f"{pad}while {test}:", f"{pad}    {counter} += 1"]
        self.counters.append(counter)
        self.block(indent + 1, depth - 1)
        self.counters.pop()

    def data(self, type):
        if type == "float32":
            return (self.numpy.integers(-2000, 2000, LENGTH) / 37).astype(type)
        limits = np.iinfo(type)
        edges = self.numpy.choice(np.array([limits.min, limits.max, 0, 1, 7], type), LENGTH)
        anything = self.numpy.integers(limits.min, limits.max, LENGTH, type)
        return np.where(self.numpy.random(LENGTH) < 0.5, edges, anything)

    def case(self):
        start = [f"{name} = {self.constant()}" for name in VARIABLES]
        loop = f"for i in range({LENGTH}):"
        if self.random.random() < 0.5:
            self.lines += [f"    {line}" for line in (*start, loop)]
        else:
            self.lines += [f"    {loop}", *(f"        {line}" for line in start)]
        self.block(2, 3)
        for column, name in enumerate(VARIABLES):
            value = self.pick(name, self.expression(1))
            part = f"int({value}) {self.pick('', '', '>> 20')} & {self.pick(2**31 - 1, 2**63 - 1)}"
            self.lines.append(f"        out[i, {column}] = {value if self.has_floats else part}")
        out = np.zeros((LENGTH, len(VARIABLES)), "float64" if self.has_floats else "int64")
        inputs = ", ".join(f"{name}: aieplug.In[{type}]" for name, type in INPUTS.items())
        header = f"def kernel(out: aieplug.Out[{out.dtype}], {inputs}, n: int):"
        return Case([header, *self.lines], [out, *map(self.data, INPUTS.values()), 7], ())


def outcome(seed, run):
    """The fault, or else a word or two. Where Python itself raises, there is no result."""
    case = Generator(seed).case()
    tracer = sys.gettrace()
    try:
        sys.settrace(_refuse_huge_ints)
        case.expected()
    except (ArithmeticError, TypeError):
        return "no result"
    finally:
        sys.settrace(tracer)
    fault = case.fault(run)
    if fault and any(each in fault for each in FAIR_REFUSALS):
        return "refused"
    return f"# seed {seed}: {fault}\n{case.source}" if fault else "right"


def _refuse_huge_ints(frame, event, _):
    """Which a loop of products would take for ever to make."""
    if frame.f_code.co_name != "kernel":
        return None
    if any(type(x) is int and x.bit_length() > 9999 for x in frame.f_locals.values()):
        raise OverflowError
    return _refuse_huge_ints


def main(first, count, target="host"):
    run, counts = on_host if target == "host" else on_device(target), Counter()
    for seed in range(int(first), int(first) + int(count)):
        found = outcome(seed, run)
        counts["wrong" if "#" in found else found] += 1
        print(found if "#" in found else "", end="", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
