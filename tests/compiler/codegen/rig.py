"""Writes small functions of IR, and compiles them to code that keeps the silicon's rules."""

import pytest

from aieplug.arch.isa import load_isa
from aieplug.compiler import ir
from tests.compiler.bare import Bare
from tests.compiler.verifier import Listing

both_isas = pytest.mark.parametrize("isa", ["aie2", "aie2p"])


def checked(module, isa):
    bare = Bare(module, isa)
    assert not list(Listing(bare.program.code, load_isa(isa)).violations())
    return bare


class Kernel(ir.Builder):
    """A function of three separate arrays and a number."""

    def __init__(self):
        self.module, self.n = ir.Module(), ir.Argument(ir.I32)
        self.arrays = [ir.Argument(ir.PTR, attributes={"noalias"}, align=64) for _ in range(3)]
        self.function = ir.Function("kernel", arguments=[*self.arrays, self.n])
        self.module.add(self.function)
        super().__init__(self.function.add_block())

    def loop(self, bound, body, *firsts):
        before, header = self.block, self.function.add_block()
        self.jump(header)
        self.block = header
        phis = [self.phi(each.type, (each, before)) for each in (ir.Constant(ir.I32, 0), *firsts)]
        results = body(*phis) if firsts else body(*phis) and ()
        following = self.binary("add", phis[0], 1, ["nsw"])
        for phi, value in zip(phis, [following, *(results or ())], strict=True):
            phi.add_incoming(value, self.block)
        self.branch(
            self.compare("slt", following, bound), header, after := self.function.add_block()
        )
        self.block = after
        return results

    def at(self, array, *terms, plus=0):
        pointer = self.arrays[array]
        for index, stride in terms:
            pointer = self.ptradd(pointer, self.binary("mul", index, stride))
        return self.ptradd(pointer, plus)

    def on(self, isa):
        self.ret()
        return checked(self.module, isa)
