"""Seeded random kernels, and their results when Python itself runs them on NumPy's scalars.

    python -m tests.compiler.random_kernels SEED COUNT [host|npu1|npu2] [scalar|pieces|FEATURE]...

prints each kernel that goes wrong, cut down to the lines that matter.
"""

import copy
import linecache
import random
import sys
import warnings
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from aieplug.compiler.frontends import language

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
FLOATS = ["float32", "bfloat16"]
FEATURES = ("branches", "loops", "strides", "gathers", "division", "floats", "wide", "reductions")
# On request only: reads of outputs, scatters, tables, clamped indices and carried variables.
TANGLES = "tangles"
NAMES = {name: getattr(np, name) for name in [*INTEGERS, "int64", "uint64", "float32", "float64"]}
NAMES |= {"np": np, "bfloat16": ml_dtypes.bfloat16}
NAMES["TABLE"] = np.arange(256, dtype=np.int16) ** 3


@dataclass
class Case:
    lines: list
    arguments: list
    size: tuple

    @property
    def source(self):
        return "\n".join(self.lines) + "\n"

    def function(self, aieplug=language):
        name = f"<random kernel {hash(self.source)}>"
        linecache.cache[name] = (0, None, self.source.splitlines(keepends=True), name)
        scope = {**NAMES, "aieplug": aieplug}
        exec(compile(self.source, name, "exec"), scope)
        return scope["kernel"]

    def fresh_arguments(self):
        return copy.deepcopy(self.arguments)

    def expected(self):
        ids = []
        module = SimpleNamespace(**{**vars(language), "global_id": lambda d=0: ids[d]})
        function, arguments = self.function(module), self.fresh_arguments()
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for ids[:] in np.ndindex(*self.size):
                function(*arguments)
        return arguments

    def fault(self, run):
        """What `run(function, arguments, size)` gets wrong, or None."""
        expected, arguments = self.expected(), self.fresh_arguments()
        try:
            run(self.function(), arguments, self.size)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        for index, (got, wanted) in enumerate(zip(arguments, expected, strict=True)):
            with np.errstate(all="ignore"):
                wrong = np.flatnonzero((got != wanted) & ((got == got) | (wanted == wanted)))
            if wrong.size:
                at = wrong[:4]
                return f"wrong: argument {index} at {at}: {got.flat[at]}, not {wanted.flat[at]}"
        return None

    def cut_down(self, run):
        """Drop lines for as long as the same kind of fault stays."""
        case, kind = self, self.fault(run).split(":")[0]
        for index in reversed(range(1, len(self.lines))):
            end, indent = index + 1, _indent(case.lines[index])
            while end < len(case.lines) and _indent(case.lines[end]) > indent:
                end += 1
            if "+= 1" in case.lines[index]:  # a `while` needs it to end
                continue
            smaller = replace(case, lines=case.lines[:index] + case.lines[end:])
            try:
                fault = smaller.fault(run) or ""
            except (NameError, SyntaxError):
                continue
            if fault.split(":")[0] == kind and "^" not in fault:
                case = smaller
        return case


def _indent(line):
    return len(line) - len(line.lstrip())


class Generator:
    """Every expression has a stated type, so that a variable's type never depends on the path."""

    def __init__(self, seed, features=None):
        self.random, self.numpy = random.Random(seed), np.random.default_rng(seed)
        chosen = [
            each for each in FEATURES if self.random.random() < (0.1 if each == "wide" else 0.4)
        ]
        self.features = set(chosen if features is None else features)
        if self.features == {TANGLES}:
            self.features.update(chosen)
        pool = INTEGERS + FLOATS * 2 * ("floats" in self.features)
        self.types = self.random.sample(pool, self.random.randint(1, 3))
        if "wide" in self.features:
            self.types.append(self.random.choice(["int64", "uint64", "float64"]))
        self.count = self.random.choice([1, 7, 16, 33, 64, 100, 128, 191, 256, 300])
        self.rows = self.random.choice([0, 0, 0, 2, 5])
        self.inputs = {f"in{k}": type for k, type in enumerate(self.types)}
        self.scalars = {"alpha": self.pick(*self.types)}
        self.outputs = {f"out{k}": self.pick(*self.types) for k in range(self.pick(1, 1, 2))}
        self.stores = {name: self.store_index() for name in self.outputs}
        self.variables, self.counters, self.lines = {}, [], []

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, feature, probability=0.3):
        return feature in self.features and self.random.random() < probability

    def store_index(self):
        if self.chance(TANGLES, 0.25):
            return "y, " * bool(self.rows) + self.pick(
                "i // 2", "i * 7 % 16", "TABLE[i & 255] & 15"
            )
        strided = self.pick("2 * i", "2 * i + 1", "i + 3", f"{self.count - 1} - i", "4 * i + 2")
        return "y, " * bool(self.rows) + (strided if self.chance("strides", 0.5) else "i")

    def load(self, name):
        index = "i"
        if self.chance("strides", 0.6):
            step, offset = self.pick(1, 1, 2, 3, 4), self.pick(0, 1, 2, 5)
            index = self.pick(
                *[f"{step} * i + {offset}"] * 3, f"{step} * ({self.count} - i)", "i // 2", "3"
            )
        if self.counters and self.random.random() < 0.5:
            index += f" + {self.pick(*self.counters)}"
        if self.chance(TANGLES, 0.2):
            last = self.count - 1
            index = self.pick("max(i - 2, 0)", f"min(i + 1, {last})", "i % 5", "i ^ 1", "-1 - i")
            if self.rows and self.random.random() < 0.3:
                return f"{name}[i % {self.rows}, y]"
        if self.chance("gathers", 0.2):
            index = f"{self.expression('uint8', 1)} & 15"
        return f"{name}[{self.pick('y, ', 'y, ', 'y + 1, ') * bool(self.rows)}{index}]"

    def constant(self, type):
        if "float" in type:
            return self.pick("0.5", "2.0", "-1.25", "3", "0.1")
        limits = np.iinfo(type)
        return str(
            self.pick(1, 2, 3, 7, 10, 100, limits.max, self.random.randint(limits.min, limits.max))
        )

    def converted(self, text, source, type):
        if "float" in source and "float" not in type:  # out of range, NumPy defines nothing
            text = f"int32({text} if abs({text}) < 30000 else {source}(0))"
        return text if source == type else f"{text}.astype({type})"

    def leaf(self, type):
        named = {**self.variables, **self.scalars}
        if self.chance(TANGLES, 0.06):
            return f"TABLE[{self.leaf('uint8')}].astype({type})"
        # No floats, whose feedback would reach denormals.
        if self.chance(TANGLES, 0.1) and "int" in self.outputs["out0"]:
            return self.converted(self.load("out0"), self.outputs["out0"], type)
        if self.random.random() < 0.08:
            return f"int32(i).astype({type})"
        name = self.pick(*self.inputs, *self.inputs, *named)
        if name in named:
            return self.converted(name, named[name], type)
        return self.converted(self.load(name), self.inputs[name], type)

    def expression(self, type, depth):
        if depth == 0 or self.random.random() < 0.15:
            return self.leaf(type)
        a = self.expression(type, depth - 1)
        b = self.expression(type, depth - 1)
        either = self.constant(type) if self.random.random() < 0.35 else b
        forms = [f"({a} {op} {either})" for op in "+-*+"] + [f"abs({a})", f"(-{a})"]
        forms += [f"min({a}, {b})", f"max({a}, {b})", f"np.maximum({a}, {either})"]
        if "branches" in self.features:
            forms += [f"({a} if {self.condition(depth - 1)} else {b})"] * 2
        if "float" in type:
            if "division" in self.features:
                forms += [
                    f"({a} / {either})",
                    f"np.sqrt(abs({a}))",
                    f"np.floor({a})",
                    f"np.rint({a})",
                ]
            return self.pick(*forms)
        bits = np.iinfo(type).bits
        forms += [f"({a} {op} {either})" for op in "&|^"] + [f"(~{a})"]
        forms += [
            f"({a} {op} {self.pick(1, 2, 5, bits - 1, f'({b} & 63)')})" for op in ("<<", ">>")
        ]
        if "division" in self.features:
            forms += [f"({a} // {either})", f"({a} % {either})"] * 2
        source = self.pick("int16", "int32", "int32", "uint32", "uint8")
        rounding = self.pick("floor", "half_up", "half_even", "half_away")
        forms.append(
            f"aieplug.shift_right({self.expression(source, depth - 1)}, {self.pick(0, 1, 4, 7)}, "
            f"{type}, rounding={rounding!r}, saturate={self.pick(True, True, False)})"
        )
        other = self.pick("int8", "uint8", "int16")
        if type != "uint64" and (type != "uint32" or "wide" in self.features):
            forms.append(f"({a} {self.pick('+', '*')} {self.leaf(other)}).astype({type})")
        return self.pick(*forms)

    def condition(self, depth):
        type, op = self.pick(*self.types), self.pick("<", "<=", ">", ">=", "==", "!=")
        right = self.pick(self.constant(type), self.leaf(type))
        simple = self.pick(
            *[f"{self.expression(type, min(depth, 1))} {op} {right}"] * 4,
            f"i {op} {self.random.randint(0, self.count)}",
            f"i & 3 {op} 1",
            f"alpha {op} 3",
        )
        if depth and self.random.random() < 0.25:
            return f"({simple} {self.pick('and', 'or', 'and not')} {self.condition(0)})"
        return simple

    def block(self, indent, depth):
        for _ in range(self.random.randint(1, 3)):
            pad = "    " * indent
            if depth and self.chance("branches"):
                self.lines.append(f"{pad}if {self.condition(1)}:")
                self.block(indent + 1, depth - 1)
                if self.random.random() < 0.3:
                    jump = self.pick("break", "continue") if self.counters else "pass"
                    self.lines.append(f"{pad}    {jump}")
                if self.random.random() < 0.5:
                    self.lines.append(f"{pad}else:")
                    self.block(indent + 1, depth - 1)
            elif depth and self.chance("loops"):
                self.loop(pad, indent, depth)
            elif self.random.random() < 0.25:
                self.store(pad, self.pick(*self.outputs))
            else:
                name = self.pick(*self.variables)
                value = self.expression(self.variables[name], 2)
                self.lines.append(f"{pad}{name} {self.pick('=', '=', '+=')} {value}")

    def loop(self, pad, indent, depth):
        counter = f"k{indent}"
        turns = self.pick("3", "4", "int(alpha > 1) + 2", f"int({self.leaf('uint8')} & 3)")
        if self.random.random() < 0.7:
            self.lines.append(
                f"{pad}for {counter} in range({self.pick(turns, f'{turns}, 0, -1')}):"
            )
        else:
            self.lines += [f"{pad}{counter} = 0", f"{pad}while {counter} < {turns}:"]
            self.lines.append(f"{pad}    {counter} += 1")
        self.counters.append(counter)
        self.block(indent + 1, depth - 1)
        self.counters.pop()

    def store(self, pad, name):
        value = self.expression(self.outputs[name], 2)
        self.lines.append(
            f"{pad}{name}[{self.stores[name]}] {self.pick('=', '=', '=', '+=')} {value}"
        )

    def data(self, type, shape):
        if "float" in type:  # well clear of denormals, which vector code may flush
            return (self.numpy.integers(-2000, 2000, shape) / 37).astype(NAMES[type])
        limits = np.iinfo(type)
        edges = np.array([limits.min, limits.max, 0, 1, 2, 3, 7, 100], type)
        anything = self.numpy.integers(limits.min, limits.max, shape, type, endpoint=True)
        return np.where(self.numpy.random(shape) < 0.3, self.numpy.choice(edges, shape), anything)

    def case(self):
        has_ids, indent = self.random.random() < 0.75, 1
        extents = {"y": self.rows, "i": self.count} if self.rows else {"i": self.count}
        if not has_ids and self.chance(TANGLES, 0.5):
            self.lines.append("    carried = int32(1)")
            self.variables["carried"] = "int32"
        for dimension, (name, extent) in enumerate(extents.items()):
            header = f"{name} = aieplug.global_id({dimension})"
            self.lines.append(
                "    " * indent + (header if has_ids else f"for {name} in range({extent}):")
            )
            indent += not has_ids
        pad = "    " * indent
        for name in ("a", "b")[: self.pick(1, 2)]:
            type = self.pick(*self.types)
            self.lines.append(f"{pad}{name} = {self.expression(type, 1)}")
            self.variables[name] = type
        self.block(indent, 2)
        for name in self.outputs:
            self.store(pad, name)
        shape = (self.rows + 1,) * bool(self.rows) + (4 * self.count + 20,)
        arrays = [(name, "Out", type, shape) for name, type in self.outputs.items()]
        arrays += [(name, "In", type, shape) for name, type in self.inputs.items()]
        if self.chance("reductions", 0.8):
            type = self.pick("int32", "int32", "uint32", "int16")
            value, index = self.expression(type, 1), self.pick("0", "0", "1", "i & 3")
            update = self.pick(f"+= {value}", f"^= {value}", f"= max(total[{index}], {value})")
            self.lines.append(f"{pad}total[{index}] {update}")
            arrays.append(("total", "InOut", type, (4,)))
        parameters = [f"{name}: aieplug.{role}[{type}]" for name, role, type, _ in arrays]
        header = f"def kernel({', '.join(parameters)}, alpha: {self.scalars['alpha']}):"
        arguments = [self.data(type, shape) for _, _, type, shape in arrays]
        arguments.append(self.data(self.scalars["alpha"], (1,))[0])
        return Case([header, *self.lines], arguments, tuple(extents.values()) * has_ids)


def random_case(seed, features=None):
    case = Generator(seed, features).case()
    fits_a_tile = sum(each.nbytes for each in case.arguments) < 56_000
    return case if fits_a_tile else random_case(seed + 1_000_003, features)


def on_host(function, arguments, size):
    from aieplug.compiler.frontends.python import lower
    from aieplug.compiler.ir.host import run_on_host

    kernel = lower(function, arguments, size)
    run_on_host(kernel.module, kernel.name, arguments, kernel.size or (1,) * len(size))


def on_device(device, vectorise=True, cores=1):
    import aieplug

    def run(function, arguments, size):
        start = partial(aieplug.kernel(function).run, *arguments, size=size or None, device=device)
        try:
            start(vectorise=vectorise, cores=cores, backend="sim")
        except aieplug.UsageError:  # not every kernel can be cut into pieces
            start(vectorise=vectorise, backend="sim")

    return run


def main(first, count, target="host", *options):
    cores = 3 if "pieces" in options else 1
    run = on_host if target == "host" else on_device(target, "scalar" not in options, cores)
    features = [each for each in options if each in (*FEATURES, TANGLES)] or None
    faults = 0
    for seed in range(int(first), int(first) + int(count)):
        case = random_case(seed, features)
        if case.fault(run):
            faults += 1
            case = case.cut_down(run)
            print(f"# seed {seed}, size {case.size}: {case.fault(run)}\n{case.source}", flush=True)
    print(f"{faults} of {count} kernels went wrong")


if __name__ == "__main__":
    main(*sys.argv[1:])
