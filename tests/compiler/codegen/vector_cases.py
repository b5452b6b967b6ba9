"""Vector operations as IR text, each with the NumPy expression that it must equal.

A case's text makes `%r` from `%a`, `%b` and `%c`. `<i8>` stands for a vector of the case's lanes,
and `{3}` for a splat. `%s` is a scalar i32 that holds SCALAR, and `%s8` and `%s16` are its splats.
"""

import re
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

SCALAR = 5
TYPES = {
    **{f"i{bits}": np.dtype(f"i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"u{bits // 8}") for bits in (8, 16, 32, 64)},
    "bfloat": np.dtype(bfloat16),
    "float": np.dtype(np.float32),
}


class Case(NamedTuple):
    inputs: str  # such as "u8 i16"
    output: str
    text: str
    expected: object
    lanes: int = 0  # of the result, if not those of the inputs
    values: object = None  # makes inputs from (rng, dtype, count)
    tolerance: float = 0


def llvm(type):
    return re.sub("^u", "i", type)


def wide(x):
    return x.astype(object)


def wrap(x, type):
    return (x % (1 << 64)).astype(np.uint64).astype(TYPES[type])


def clip(x, type):
    limits = np.iinfo(TYPES[type])
    return np.clip(x, limits.min, limits.max)


def extend(name, type, to):
    if llvm(type) == to:
        return f"%{name}w = freeze <{to}> %{name}"
    return f"%{name}w = {'s' if type[0] == 'i' else 'z'}ext <{llvm(type)}> %{name} to <{to}>"


def towards_zero(a, divisor):
    return abs(wide(a)) // abs(divisor) * np.where((a < 0) != (divisor < 0), -1, 1)


def rounded(x, places, rounding):
    x, half = wide(x), (1 << places) // 2
    if rounding == "floor" or not places:
        return x >> places
    tie_down = {"half_up": 0, "half_away": x < 0, "half_even": (x >> places) % 2 == 0}[rounding]
    return (x + half - tie_down) >> places


def lane_wise(bits):
    i, u = f"i{bits}", f"u{bits}"
    t = f"<{i}>"
    for op, function in {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
    }.items():
        yield Case(f"{i} {i}", i, f"%r = {op} {t} %a, %b", function)
        for n in (-1, 3, -(1 << bits - 1)) if op in ("mul", "xor") else (77,):
            yield Case(i, i, f"%r = {op} {t} %a, {{{n}}}", lambda a, f=function, n=n: f(a, n))
    yield Case(i, i, f"%r = call {t} @llvm.abs.v({t} %a, i1 false)", np.abs)
    for sign, type in (("s", i), ("u", u)):
        both = f"{type} {type}"
        for name, function in (("min", np.minimum), ("max", np.maximum)):
            yield Case(both, type, f"%r = call {t} @llvm.{sign}{name}.v({t} %a, {t} %b)", function)
        relations = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
        relations = {sign + name: f for name, f in relations.items()}
        for name, f in (
            relations | ({"eq": np.equal} if sign == "s" else {"ne": np.not_equal})
        ).items():
            text = f"%m = icmp {name} {t} %a, %b; %r = select <i1> %m, {t} %a, {t} {{9}}"
            yield Case(both, type, text, lambda a, b, f=f: np.where(f(a, b), a, 9))
        for n in (1, 4, bits - 1):
            op = "ashr" if sign == "s" else "lshr"
            yield Case(type, type, f"%r = {op} {t} %a, {{{n}}}", lambda a, n=n: a >> n)
    for n in (1, 4, bits - 1):
        yield Case(i, i, f"%r = shl {t} %a, {{{n}}}", lambda a, n=n: a << n)


def up_to_a_word(bits):
    i, u = f"i{bits}", f"u{bits}"
    t = f"<{i}>"
    for op, type, f in (
        ("shl", i, np.left_shift),
        ("ashr", i, np.right_shift),
        ("lshr", u, np.right_shift),
    ):
        yield Case(type, type, f"%r = {op} {t} %a, %s{bits}", lambda a, f=f: f(a, SCALAR))
        text = f"%n = and {t} %b, {{{bits - 1}}}; %r = {op} {t} %a, %n"
        yield Case(f"{type} {type}", type, text, lambda a, b, f=f: f(a, b & bits - 1))
    for sign, type in (("s", i), ("u", u)):
        for op, f in (("add", np.add), ("sub", np.subtract)):
            text = f"%r = call {t} @llvm.{sign}{op}.sat.v({t} %a, {t} %b)"
            yield Case(
                f"{type} {type}", type, text, lambda a, b, f=f, y=type: clip(f(wide(a), wide(b)), y)
            )
        for n in (3, 7, 16, 100, -5 if sign == "s" else (1 << bits) - 3):
            yield Case(
                type, type, f"%r = {sign}div {t} %a, {{{n}}}", lambda a, n=n: towards_zero(a, n)
            )
        yield Case(type, type, f"%r = {sign}rem {t} %a, {{7}}", lambda a: np.fmod(a, 7))
    text = f"%r = call {t} @llvm.fshl.v({t} %a, {t} %b, {t} {{3}})"
    yield Case(f"{u} {u}", u, text, lambda a, b: a << 3 | b >> bits - 3)


INTEGERS = [f"{sign}{bits}" for bits in (8, 16, 32) for sign in "iu"]


def resizing():
    for source in [*INTEGERS, "i64"]:
        for to in ("i8", "i16", "i32", "i64"):
            growth = TYPES[to].itemsize - TYPES[source].itemsize
            if growth > 0:
                yield Case(source, to, f"{extend('a', source, to)}; %r = freeze <{to}> %aw", wide)
            elif growth < 0 and source[0] == "i":
                yield Case(source, to, f"%r = trunc <{source}> %a to <{to}>", wide)
    roundings = ("floor", "half_up", "half_even", "half_away")
    for number, (source, to) in enumerate((a, b) for a in [*INTEGERS, "i64"] for b in INTEGERS):
        for overflow in ("saturate", "wrap"):
            rounding, variable = roundings[(number + len(overflow) // 8) % 4], number % 3 == 0
            bits = 8 * TYPES[source].itemsize
            places = SCALAR if variable and bits < 64 else number % 7
            amount = f"%s{bits}" if variable and bits < 64 else f"{{{places}}}"
            types = ".".join(each.replace("i", "s") for each in (to, source))
            t = f"<{llvm(source)}>"
            callee = f"aieplug.shift.{rounding}.{overflow}.{types}.v"
            text = f"%r = call <{llvm(to)}> @{callee}({t} %a, {t} {amount})"

            def expected(a, places=places, rounding=rounding, overflow=overflow, to=to):
                exact = rounded(a, places, rounding)
                return clip(exact, to) if overflow == "saturate" else exact

            yield Case(source, to, text, expected)


def products():
    for x in INTEGERS:
        for y in INTEGERS[: INTEGERS.index(x) + 1]:
            for total, to, places in (("i32", "i32", 0), ("i32", "i16", 7), ("i64", "i32", 19)):
                t = f"<{total}>"
                steps = [extend("a", x, total), extend("b", y, total), extend("c", y, total)]
                steps += [f"%p = mul {t} %aw, %bw", f"%q = mul {t} %cw, {{-300}}"]
                steps += [
                    f"%d = sub {t} %p, %q",
                    f"%e = add {t} %d, %bw",
                    f"%f = add {t} %e, {{64}}",
                ]
                steps += [f"%g = ashr {t} %f, {{{places}}}"]
                steps += [f"%r = trunc {t} %g to <{to}>" if to != total else f"%r = freeze {t} %g"]

                def expected(a, b, c, total=total, places=places):
                    return wrap(wide(a) * wide(b) + 300 * wide(c) + wide(b) + 64, total) >> places

                yield Case(f"{x} {y} {y}", to, "; ".join(steps), expected)
    for x in INTEGERS[:4]:
        for to, low, high in (
            ("u8", 0, 255),
            ("i8", -128, 127),
            ("i8", 0, 100),
            ("i16", -9, 32767),
        ):
            steps = [extend(name, x, "i32") for name in "abc"]
            steps += ["%p = mul <i32> %aw, %bw", "%q = mul <i32> %cw, %aw", "%d = add <i32> %p, %q"]
            steps += ["%e = ashr <i32> %d, %s32"]
            steps += [f"%f = call <i32> @llvm.smax.v(<i32> %e, <i32> {{{low}}})"]
            steps += [f"%g = call <i32> @llvm.smin.v(<i32> %f, <i32> {{{high}}})"]
            steps += [f"%r = trunc <i32> %g to <{llvm(to)}>"]

            def clamped(a, b, c, low=low, high=high):
                return np.clip(wrap(wide(a) * (wide(b) + wide(c)), "i32") >> SCALAR, low, high)

            yield Case(f"{x} {x} {x}", to, "; ".join(steps), clamped)


def narrowed_sums():
    """As the packetizer leaves them: each step in the narrowest lanes that hold it."""
    for x in ("i8", "u8"):
        for half, shift in ((1, "ashr"), (1, "lshr"), (2, "ashr")):
            steps = [extend(name, x, "i16") for name in "ab"]
            steps += [f"%p = add <i16> %aw, {{{half}}}", "%q = sub <i16> %p, %bw"]
            steps += [f"%r = {shift} <i16> %q, {{1}}"]

            def halved(a, b, half=half, type="i16" if shift == "ashr" else "u16"):
                return wrap(wide(a) + half - wide(b), type) >> 1

            yield Case(f"{x} {x}", "i16", "; ".join(steps), halved)
        for outer in ("i16", "u16"):
            steps = [extend(name, x, "i16") for name in "ab"]
            steps += [
                "%p = mul <i16> %aw, %bw",
                extend("p", outer, "i32"),
                "%r = sub <i32> %c, %pw",
            ]

            def less_product(a, b, c, outer=outer):
                return wide(c) - wide(wrap(wide(a) * wide(b), outer))

            yield Case(f"{x} {x} i32", "i32", "; ".join(steps), less_product)


def masks():
    for x in ("i8", "i16", "i32"):
        for y in ("i8", "i16", "i32"):
            steps = [f"%m = icmp slt <{x}> %a, {{0}}", f"%n = icmp sgt <{y}> %b, %c"]
            steps += ["%o = xor <i1> %m, %n", f"%r = select <i1> %o, <{y}> %b, <{y}> %c"]
            yield Case(
                f"{x} {y} {y}",
                y,
                "; ".join(steps),
                lambda a, b, c: np.where((a < 0) ^ (b > c), b, c),
            )
        test = f"%m = icmp slt <{x}> %a, {{0}}"
        yield Case(x, "i16", f"{test}; %r = sext <i1> %m to <i16>", lambda a: -(a < 0).astype(int))
        choice = f"%r = select i1 %f, <{x}> %a, <{x}> {{1}}"
        for lane in ("3", "%s"):
            text = f"{test}; %f = extractelement <i1> %m, i32 {lane}; {choice}"
            yield Case(
                x, x, text, lambda a, n=SCALAR if lane == "%s" else 3: np.where(a[n] < 0, a, 1)
            )
        for number in (-1, 99):
            text = f"%m = icmp eq <{x}> %a, {{{number}}}; "
            text += f"%f = call i1 @llvm.vector.reduce.or.v(<i1> %m); {choice}"
            yield Case(x, x, text, lambda a, n=number: np.where((a == n).any(), a, 1))


def single_lanes():
    for type in ("i8", "i16", "i32", "i64"):
        for source, to in ((14, "%s"), ("%t", 2), (1, "%t")):
            steps = ["%t = sub i32 LANES, %s", f"%x = extractelement <{type}> %b, i32 {source}"]
            steps += [f"%r = insertelement <{type}> %a, {type} %x, i32 {to}"]

            def expected(a, b, source=source, to=to):
                places = {"%s": SCALAR, "%t": -SCALAR}
                a[places.get(to, to)] = b[places.get(source, source)]
                return a

            yield Case(f"{type} {type}", type, "; ".join(steps), expected)


def shuffles(lanes):
    rng, every = np.random.default_rng(lanes), np.arange(2 * lanes)
    patterns = [every[3 : 3 + lanes], every[lanes - 1 :: -1], every[::-1], every[1::2], every[::-2]]
    patterns += [every[:lanes] // 2, every.reshape(2, -1).T.ravel(), every[lanes // 2 :][:lanes]]
    patterns += [every[1::4], np.resize(every[2::3], lanes), np.full(lanes, 7)]
    patterns += [every[: lanes * 3 // 2].reshape(3, -1).T.ravel(), every.reshape(4, -1).T.ravel()]
    if lanes == 16:
        patterns.append(rng.integers(0, 2 * lanes, lanes))
    for type in ("i8", "i16", "i32"):
        for picks in patterns:
            mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
            text = f"%r = shufflevector <{type}> %a, <{type}> %b, {mask}"
            yield Case(
                f"{type} {type}", type, text, lambda a, b, p=picks: np.r_[a, b][p], len(picks)
            )


def within(limit):
    return lambda rng, dtype, count: (rng.uniform(-1, 1, count) ** 3 * limit).astype(dtype)


def floats(type):
    t, both = f"<{type}>", f"{type} {type}"
    for op, function in (("fadd", np.add), ("fsub", np.subtract), ("fmul", np.multiply)):
        yield Case(both, type, f"%r = {op} {t} %a, %b", function)
        yield Case(
            type, type, f"%r = {op} {t} %a, {{1.5}}", lambda a, f=function: f(a, a.dtype.type(1.5))
        )
    yield Case(type, type, f"%r = fneg {t} %a", np.negative)
    for name, function in {
        "fabs": np.abs,
        "floor": np.floor,
        "ceil": np.ceil,
        "trunc": np.trunc,
        "rint": np.rint,
    }.items():
        yield Case(type, type, f"%r = call {t} @llvm.{name}.v({t} %a)", function)
    pairs = {"minnum": np.fmin, "maxnum": np.fmax, "minimum": np.minimum, "maximum": np.maximum}
    for name, f in (pairs | {"copysign": np.copysign}).items():
        yield Case(both, type, f"%r = call {t} @llvm.{name}.v({t} %a, {t} %b)", f)
        yield Case(
            type,
            type,
            f"%r = call {t} @llvm.{name}.v({t} %a, {t} {{2.0}})",
            lambda a, f=f: f(a, a.dtype.type(2)),
        )
    relations = {"olt": np.less, "ole": np.less_equal, "ogt": np.greater, "oge": np.greater_equal}
    relations |= {"oeq": np.equal, "une": np.not_equal, "ult": lambda a, b: ~(a >= b)}
    for name, f in relations.items():
        end = "%r = zext <i1> %m to <i16>"
        yield Case(both, "i16", f"%m = fcmp {name} {t} %a, %b; {end}", f)
        for n in (0.0, 1.0, -1.0):
            yield Case(
                type, "i16", f"%m = fcmp {name} {t} %a, {{{n}}}; {end}", lambda a, f=f, n=n: f(a, n)
            )
    for name, order in (("olt", "%a, %b"), ("oge", "%a, %b"), ("ogt", "%b, %a")):
        text = f"%m = fcmp {name} {t} {order}; %r = select <i1> %m, {t} %b, {t} %a"
        yield Case(
            both, type, text, lambda a, b, n=name: np.where(a >= b if n == "oge" else a < b, b, a)
        )
    for whole in INTEGERS:
        letter, w, limits = (
            "s" if whole[0] == "i" else "u",
            f"<{llvm(whole)}>",
            np.iinfo(TYPES[whole]),
        )
        yield Case(whole, type, f"%r = {letter}itofp {w} %a to {t}", lambda a: a.astype(np.float32))
        size = f"%x = call {t} @llvm.fabs.v({t} %a)" if letter == "u" else f"%x = freeze {t} %a"

        def cut(a, letter=letter):
            return np.trunc((abs(a) if letter == "u" else a).astype(float)).astype(np.int64)

        yield Case(
            type,
            whole,
            f"{size}; %r = fpto{letter}i {t} %x to {w}",
            cut,
            values=within(0.99 * limits.max),
        )
        text = f"%r = call {w} @llvm.fpto{letter}i.sat.v({t} %a)"
        yield Case(
            type,
            whole,
            text,
            lambda a, y=whole: clip(np.nan_to_num(a.astype(float)), y).astype(np.int64),
        )


def mixed_floats():
    yield Case("bfloat", "float", "%r = fpext <bfloat> %a to <float>", lambda a: a)
    yield Case("float", "bfloat", "%r = fptrunc <float> %a to <bfloat>", lambda a: a)
    steps = [f"%{name}w = fpext <bfloat> %{name} to <float>" for name in "ab"]
    steps += ["%p = fmul contract <float> %aw, %bw", "%q = fmul contract <float> %aw, {0.25}"]
    steps += ["%d = fsub contract <float> %c, %p", "%r = fadd contract <float> %d, %q"]
    yield Case(
        "bfloat bfloat float",
        "float",
        "; ".join(steps),
        lambda a, b, c: c - a.astype(float) * (b.astype(float) - 0.25),
        values=within(1),
        tolerance=2**-21,
    )
    text = "%r = fmul contract <float> %a, %b"
    yield Case("float float", "float", text, np.multiply, values=within(1), tolerance=2**-22)


def families(lanes):
    return {
        **{f"i{bits}": [*lane_wise(bits), *up_to_a_word(bits)] for bits in (8, 16, 32)},
        "i64": [*lane_wise(64)],
        "resizing": [*resizing()],
        "products": [*products(), *narrowed_sums()],
        "masks": [*masks(), *single_lanes()],
        "shuffles": [*shuffles(lanes)],
        "bfloat": [*floats("bfloat"), *mixed_floats()],
        "float": [*floats("float")],
    }


def random_tree(rng):
    """A tree of the integer operations that are fused with one another."""
    inputs, steps = [str(each) for each in rng.choice(INTEGERS, 3)], []

    def step(text, bits, function):
        steps.append(f"%v{len(steps)} = {text}")
        return f"%v{len(steps) - 1}", lambda *given: wide(wrap(function(*given), f"u{bits}"))

    def signed(x, bits):
        return wide(wrap(x, f"i{bits}"))

    def resized(name, f, source, bits):
        if source == bits:
            return name, f
        op = "trunc" if bits < source else str(rng.choice(["sext", "zext"]))
        read = (lambda *x: signed(f(*x), source)) if op == "sext" else f
        return step(f"{op} <i{source}> {name} to <i{bits}>", bits, read)

    def constant(bits, choices):
        number = int(rng.choice(choices)) % (1 << bits)
        return f"{{{number}}}", lambda a, *_: np.full(len(a), number, object)

    def tree(bits, depth):
        t = f"<i{bits}>"
        if not depth:
            index = int(rng.integers(3))
            source = 8 * TYPES[inputs[index]].itemsize
            return resized(
                f"%{'abc'[index]}", lambda *x: wide(x[index]) % (1 << source), source, bits
            )
        kinds = ["add", "add", "sub", "mul", "mul", "shl", "lshr", "ashr", "and", "cast", "cast"]
        op = str(rng.choice([*kinds, "smin", "smax", "umin", "umax"]))
        if op == "cast":
            source = int(rng.choice([8, 16, 32, 32, 64]))
            return resized(*tree(source, depth - 1), source, bits)
        a, f = tree(bits, depth - 1)
        if op in ("shl", "lshr", "ashr"):
            b, g = constant(bits, [1, 1, 3, 7, bits // 2, bits - 1])
        elif rng.random() < (0.8 if op[1] == "m" else 0.4):
            b, g = constant(
                bits, [0, 1, 4, 64, 127, 255, 256, -1, -128, 32767, -32768, 65535, 65536]
            )
        else:
            b, g = tree(bits, int(rng.integers(depth)))

        def function(*given):
            x, y = f(*given), g(*given)
            if op in ("ashr", "smin", "smax"):
                x, y = signed(x, bits), signed(y, bits)
            return _OPERATIONS[op.removeprefix("u").replace("sm", "m")](x, y)

        text = f"call {t} @llvm.{op}.v({t} {a}, {t} {b})" if op[1] == "m" else f"{op} {t} {a}, {b}"
        return step(text, bits, function)

    bits, inner = int(rng.choice([8, 16, 32])), int(rng.choice([16, 32, 32, 64]))
    name, function = resized(*tree(inner, int(rng.integers(2, 6))), inner, bits)
    return Case(
        " ".join(inputs), f"i{bits}", "; ".join([*steps, f"%r = freeze <i{bits}> {name}"]), function
    )


_OPERATIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "and": np.bitwise_and}
_OPERATIONS |= {"shl": np.left_shift, "lshr": np.right_shift, "ashr": np.right_shift}
_OPERATIONS |= {"min": np.minimum, "max": np.maximum}
