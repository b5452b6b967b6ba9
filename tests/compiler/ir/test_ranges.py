"""Ranges and sums must hold for what folding, operation by operation, makes of real numbers."""

import random

import pytest

from aieplug.compiler import ir
from aieplug.compiler.ir.editing import copy_function, fold_constants
from aieplug.compiler.ir.folding import FoldingBuilder
from aieplug.compiler.ir.linear import Linear, expanded
from aieplug.compiler.ir.ranges import Range, Ranges

BY_A_CONSTANT = ["shl", "lshr", "ashr", "udiv", "sdiv", "urem", "srem"]
OPERATIONS = ["add", "sub", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"]


def random_function(chance):
    """It returns every value that it computes from two bytes."""
    function = ir.Function("f", arguments=[ir.Argument(ir.I8), ir.Argument(ir.I8)])
    builder = FoldingBuilder(function.add_block())
    values = [builder.resize(x, ir.I32, chance.random() < 0.5) for x in function.arguments]
    for _ in range(12):
        operation, a = chance.choice(OPERATIONS + BY_A_CONSTANT), chance.choice(values)
        b = chance.choice([*values, -1, -100, 2**31 - 1])
        if operation in BY_A_CONSTANT:
            b = chance.choice([1, 7, 24, 31])
        values.append(builder.apply(operation, a, b))
    builder.ret(*values)
    return function, values


@pytest.mark.parametrize("seed", range(10))
def test_ranges_and_sums_hold(seed):
    chance = random.Random(seed)
    for _ in range(10):
        (function, values), ranges = random_function(chance), Ranges()

        def form(value):
            return expanded(value, form)

        for _ in range(8):
            known = copy_function(function)
            picks = [0, 127, 128, 255, chance.randrange(256)]
            known.replace({x: ir.Constant(ir.I8, chance.choice(picks)) for x in known.arguments})
            fold_constants(known)
            results = dict(zip(values, known.blocks[0].terminator.operands, strict=True))
            numbers = {value: Linear({}, result.signed) for value, result in results.items()}
            for value, result in results.items():
                assert Range(result.signed, result.signed).within(ranges(value))
                assert Range(result.bits, result.bits).within(ranges(value, signed=False))
                assert form(value).substituted(numbers) == numbers[value]
