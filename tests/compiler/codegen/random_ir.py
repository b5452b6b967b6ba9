"""Seeded random scalar programs in LLVM IR, checked against LLVM's own code for the host.

python -m tests.compiler.codegen.random_ir FIRST_SEED COUNT
"""

import random
import sys

import numpy as np

from aieplug.arch.isa import load_isa
from aieplug.compiler import ir
from aieplug.compiler.ir.host import run_on_host
from aieplug.compiler.ir.types import struct_of
from tests.compiler.bare import Bare
from tests.compiler.verifier import Listing

BYTES = 2048
STORED = [ir.I8, ir.I16, ir.I32, ir.I32, ir.I32, ir.I64]
TYPES = [*STORED, ir.I32, ir.I32, ir.I1, ir.integer(24), ir.integer(33)]
PREDICATES = ["eq", "ne", *(sign + name for sign in "su" for name in ("lt", "le", "gt", "ge"))]
TWO_OPERANDS = ["smin", "smax", "umin", "umax", "sadd.sat", "ssub.sat", "uadd.sat", "usub.sat"]


class Program:
    """`main(a, b, out, n, x)`. Only `out` is `noalias`, and the test passes `a` twice at times."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.module = ir.Module()
        self.types = chance.choice([[ir.I32], STORED, TYPES])
        self.helpers = [self._helper(index) for index in range(chance.choice([0, 0, 2]))]
        self.arrays = [ir.Argument(ir.PTR, align=64) for _ in range(3)]
        self.arrays[2].attributes.add("noalias")
        self.count, x = ir.Argument(ir.I32), ir.Argument(ir.I64)
        self._start(ir.Function("main", arguments=[*self.arrays, self.count, x]), [self.count, x])
        table = ir.Global("table", chance.randbytes(BYTES), 8, constant=False)
        self.arrays.append(self.module.add(table))
        self.values += [self.build.load(*self._place()) for _ in range(chance.choice([2, 9, 40]))]
        self._statements(chance.randint(2, 5), depth=0)
        for index, value in enumerate(self.values[-48:]):
            wide = self.build.resize(value, ir.I64 if value.type.bits > 32 else ir.I32, False)
            self.build.store(wide, self.build.ptradd(self.arrays[2], BYTES - 8 - 8 * index))
        self.build.ret()

    def _start(self, function, values):
        self.module.add(function)
        self.function, self.values, self.counters = function, list(values), []
        self.build = ir.Builder(function.add_block())

    def _helper(self, index):
        arguments = [
            ir.Argument(self.chance.choice(STORED)) for _ in range(self.chance.randint(1, 11))
        ]
        function = ir.Function(f"helper{index}", self.chance.choice(STORED), arguments)
        self._start(function, arguments)
        local = self.build.alloca(self.chance.choice([16, 1024]), 8)
        for _ in range(6):
            self.values.append(self._arithmetic())
        slot = self.build.ptradd(local, self.build.binary("and", self._value(ir.I32), 8))
        self.build.store(self._value(function.returns), slot)
        self.build.ret(
            self.build.binary(
                "xor", self.build.load(function.returns, slot), self._value(function.returns)
            )
        )
        return function

    def _value(self, type):
        value = self.chance.choice(self.values[-self.chance.choice([3, 8, 99]) :])
        return self.build.resize(value, type, self.chance.random() < 0.5)

    def _operand(self, type):
        numbers = [0, 1, -1, 2, 3, 7, 64, 255, -1000, self.chance.getrandbits(64)]
        constant = self.chance.random() < 0.3
        return ir.Constant(type, self.chance.choice(numbers)) if constant else self._value(type)

    def _arithmetic(self):
        chance, build, type = self.chance, self.build, self.chance.choice(self.types)
        a, b, kind = self._value(type), self._operand(type), chance.randrange(16)
        if kind < 7 or type == ir.I1:
            return build.binary(
                chance.choice(["add", "add", "sub", "mul", "and", "or", "xor"]), a, b
            )
        if kind < 9:
            amount = build.binary("and", b, (1 << type.bits.bit_length() - 1) - 1)
            amount = chance.choice([amount, chance.randrange(type.bits)])
            return build.binary(chance.choice(["shl", "lshr", "ashr"]), a, amount)
        if kind < 11:
            return build.select(
                build.compare(chance.choice(PREDICATES), a, b), a, self._operand(type)
            )
        if kind == 11:
            divisor = build.binary("or", build.binary("lshr", b, 1), 1)
            divisor = chance.choice([divisor, 2, 3, 7, 10, 16, 127, -5])
            return build.binary(chance.choice(["udiv", "urem", "sdiv", "srem"]), a, divisor)
        if kind == 12:
            return build.intrinsic(chance.choice(TWO_OPERANDS), a, b)
        if kind == 13:
            return build.intrinsic(chance.choice(["fshl", "fshr"]), a, b, self._operand(type))
        if kind == 14:
            name = chance.choice(["ctpop", "bitreverse", "ctlz", "cttz", "abs"])
            return build.intrinsic(
                name, a, *[ir.Constant(ir.I1, 0)] * (name in ("ctlz", "cttz", "abs"))
            )
        name = chance.choice("su") + chance.choice(["add", "sub", "mul"])
        pair = build.call(
            f"llvm.{name}.with.overflow.{type.suffix}", struct_of((type, ir.I1)), a, b
        )
        return build.emit("extractvalue", ir.I1, pair, indices=(1,))

    def _place(self):
        """A type and a pointer: at a fixed, a random, a strided or a wrapping index."""
        chance, build, type = self.chance, self.build, self.chance.choice(self.types)
        type = type if type in STORED else ir.I32
        index = ir.Constant(ir.I32, 100 + chance.randrange(6))
        kind = chance.randrange(8)
        if kind == 0:
            index = build.binary("and", self._value(ir.I32), 63)
        elif kind == 1 and self.counters:
            counter, width = self.counters[-1], chance.choice([2, 3, 4])
            row = build.binary("udiv", counter, width)
            row = chance.choice([row, build.binary("and", row, 1)])
            column = build.binary("urem", counter, width)
            index = build.binary("add", build.binary("mul", row, 7), column)
        elif kind < 7 and self.counters:
            pitch = chance.choice([1, 1, 1, -1, 2, -2, build.binary("and", self.count, 1)])
            index = build.binary("add", build.binary("mul", self.counters[-1], pitch), index)
        return type, build.ptradd(chance.choice(self.arrays), build.binary("mul", index, type.size))

    def _statements(self, count, depth):
        chance, build = self.chance, self.build
        for _ in range(count):
            kind = chance.randrange(20)
            if (depth == 0 and kind < 12) or (depth == 1 and kind == 19):
                self._loop(depth)
            elif kind == 18 and depth < 3 and chance.random() < 0.5:
                self._branch(depth)
            elif kind == 17 and self.helpers:
                helper = chance.choice(self.helpers)
                arguments = [self._operand(each.type) for each in helper.arguments]
                self.values.append(build.call(helper.name, helper.returns, *arguments))
            elif kind % 5 == 0:
                self.values.append(build.load(*self._place()))
            elif kind % 5 == 1:
                type, pointer = self._place()
                build.store(self._value(type), pointer)
            else:
                self.values.append(self._arithmetic())

    def _branch(self, depth):
        build, before = self.build, list(self.values)
        taken, joined, start = self.function.add_block(), self.function.add_block(), build.block
        type = self.chance.choice(self.types)
        skipped = self._operand(type)
        test = build.compare(self.chance.choice(PREDICATES), self._value(type), self._operand(type))
        build.branch(test, *self.chance.sample([taken, joined], 2))
        build.block = taken
        self._statements(3, depth + 1)
        result, end = self._value(type), build.block
        build.jump(joined)
        build.block = joined
        self.values = [*before, build.phi(type, (skipped, start), (result, end))]

    def _loop(self, depth):
        chance, build, before = self.chance, self.build, self.build.block
        firsts = [self._operand(chance.choice(self.types)) for _ in range(chance.randrange(4))]
        step = chance.choice([1, 1, 1, 2, 3, -1])
        bound = chance.choice([self.count, ir.Constant(ir.I32, chance.choice([1, 2, 5, 12, 29]))])
        first, bound = (bound, ir.Constant(ir.I32, 0))[:: 1 if step < 0 else -1]
        build.jump(body := self.function.add_block())
        build.block = body
        counter, *phis = (build.phi(each.type, (each, before)) for each in [first, *firsts])
        self.values += [counter, *phis]
        self.counters.append(counter)
        self._statements(chance.choice([3, 6, 12, 30]), depth + 1)
        type, pointer = self._place()
        digest = self._value(type)
        for each in chance.sample(self.values, min(len(self.values), chance.choice([0, 2, 9]))):
            digest = build.binary("add", digest, build.resize(each, type, True))
        build.store(digest, pointer)
        self.counters.pop()
        following = build.binary("add", counter, step, ["nsw"])
        for phi, value in [(counter, following), *((x, self._value(x.type)) for x in phis)]:
            phi.add_incoming(value, build.block)
        predicates = {1: ["slt", "ult", "ne", "sle"], -1: ["sgt", "ne", "sge"]}.get(
            step, ["slt", "sle"]
        )
        after = self.function.add_block()
        build.branch(build.compare(chance.choice(predicates), following, bound), body, after)
        build.block = after
        self.values = self.values[: -chance.choice([1, 4])] or [counter]


def check(seed, isa):
    """Returns the compiled program, which has passed."""
    text = ir.print_module(Program(seed).module)
    bare, data = Bare(text, isa, "main"), np.random.default_rng(seed)
    assert not list(Listing(bare.program.code, load_isa(isa)).violations())
    for count, overlapping in [(1, False), (4, True), (30, False), (31, True)]:
        arrays = [data.integers(0, 256, BYTES, np.uint8) for _ in range(3)]
        expected = [each.copy() for each in arrays]
        scalars = np.int32(count), data.integers(1 << 63, dtype=np.int64)
        for each in (arrays, expected):
            each[1] = each[0] if overlapping else each[1]
        run_on_host(ir.read_module(text), "main", [*expected, *scalars])
        bare(*arrays, *scalars)
        np.testing.assert_array_equal(arrays, expected)
    return bare


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        try:
            check(seed, ("aie2", "aie2p")[seed % 2])
        except Exception as error:
            print(f"seed {seed}: {type(error).__name__} {str(error)[:300]}", flush=True)
