"""The runtime's arithmetic against NumPy's, run on the host's processor."""

import operator

import ml_dtypes
import numpy as np
import pytest

from aieplug.compiler import runtime
from aieplug.compiler.frontends.language import In, Out
from aieplug.compiler.frontends.python import lower
from aieplug.compiler.ir.host import run_on_host

COUNT = 20_000
REALS = [np.float32, np.float64, ml_dtypes.bfloat16]


def samples(dtype, seed):
    """Any bits, special values, and numbers near 1 with short fractions, which make ties."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    anything = np.frombuffer(random.bytes(COUNT * dtype.itemsize), dtype)
    if dtype.kind in "iu":
        return anything >> random.integers(0, 8 * dtype.itemsize, COUNT).astype(dtype)
    limits = ml_dtypes.finfo(dtype)
    edges = [
        0,
        0.5,
        1,
        1.5,
        2.5,
        np.inf,
        np.nan,
        limits.max,
        limits.tiny,
        limits.smallest_subnormal,
    ]
    special = random.choice(np.array(edges, float), COUNT) * random.choice([-1, 1], COUNT)
    short = random.integers(-9999, 9999, COUNT) * 2.0 ** random.integers(
        -limits.nmant - 9, 9, COUNT
    )
    tiny = (anything.view(f"u{dtype.itemsize}") >> 8).view(dtype)
    choices = [anything, tiny, special, short, random.normal(size=COUNT)]
    return np.choose(random.integers(0, 5, COUNT), [each.astype(dtype) for each in choices])


def check(operation, a, b):
    expected = operation(a, b)
    source, result = a.dtype.type, expected.dtype.type

    def kernel(out: Out[result], x: In[source], y: In[source]):
        for i in range(len(out)):
            out[i] = operation(x[i], y[i])

    out = np.zeros_like(expected)
    module = lower(kernel, [out, a, b]).module
    runtime.soften(module.functions["kernel"])
    for it in module.functions["kernel"].instructions():
        if it.op == "udiv" or (it.op == "mul" and it.type.bits == 64):
            it.callee = f"__{it.op}{'di' if it.type.bits == 64 else 'si'}3"
            it.op, it.flags = "call", frozenset()
    called = {it.callee for it in module.functions["kernel"].instructions()} & runtime.NAMES
    module.functions |= runtime.library(called).functions
    ops = {it.op for function in module.functions.values() for it in function.instructions()}
    assert not ops & {"fadd", "fsub", "fmul", "fdiv", "fcmp", "fpext", "fptrunc", "sitofp", "udiv"}
    run_on_host(module, "kernel", [out, a, b])
    bits = f"u{out.itemsize}"
    wrong = (out.view(bits) != expected.view(bits)) & ((out == out) | (expected == expected))
    assert not wrong.any(), (a[wrong][:3], b[wrong][:3], out[wrong][:3], expected[wrong][:3])


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "ne"])
def test_float_operators(real, name):
    check(getattr(operator, name), samples(real, 1), samples(real, 2))


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize("function", [np.sqrt, np.floor, np.ceil, np.trunc, np.rint, np.isfinite])
def test_float_functions(real, function):
    check(lambda a, b: function(a), samples(real, 3), samples(real, 4))


@pytest.mark.parametrize("to", REALS)
@pytest.mark.parametrize("source", [*REALS, np.int32, np.uint32, np.int64, np.uint64])
def test_conversions_to_floats(source, to):
    values = samples(source, 5)
    if to is ml_dtypes.bfloat16:  # some versions of ml_dtypes round twice
        values = values[values.astype(np.float32).astype(source) == values]
    check(lambda a, b: a.astype(to), values, values)


@pytest.mark.parametrize("real", REALS[:2])
@pytest.mark.parametrize("to", [np.int32, np.uint32, np.int64, np.uint64])
def test_conversions_to_integers(real, to):
    values = samples(real, 6)
    values = values[(values > np.iinfo(to).min) & (values < np.iinfo(to).max)]
    check(lambda a, b: a.astype(to), values, values)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("name", ["floordiv", "mod", "mul"])
def test_integer_operators(dtype, name):
    check(getattr(operator, name), samples(dtype, 7), samples(dtype, 8))
