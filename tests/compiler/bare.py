"""Compiles a function of LLVM IR, and calls it on a bare core."""

from functools import cache

import numpy as np

from aieplug.arch.isa import load_isa
from aieplug.compiler import ir, runtime
from aieplug.compiler.codegen import compile_module
from aieplug.compiler.ir.optimiser import verified
from aieplug.design.linking import CONVENTIONS, assemble_object, link
from tests.simulator.core.harness import BASE, Machine

ARRAYS = BASE + 0x4000


def read(text):
    return ir.read_module(str(verified(text)))


@cache
def library(name, isa):
    return compile_module(runtime.library([name]), isa).object if name in runtime.NAMES else None


class Bare:
    """`Bare(text, isa)(*arrays_and_scalars)` updates the arrays. The function returns nothing."""

    def __init__(self, module, isa, name=None):
        module = read(module) if isinstance(module, str) else module
        self.function = module.functions[name or next(iter(module.functions))]
        self.isa, self.compiled = isa, compile_module(module, isa)
        self.assembly, self.loops = self.compiled.assembly, self.compiled.loops
        kinds = [
            "pointer" if each.type.is_pointer else "pair" if each.type.bits > 32 else "word"
            for each in self.function.arguments
        ]
        self.places = CONVENTIONS[isa].call(kinds).arguments
        self.program = link(
            [self.compiled.object, self._caller()], "bare.main", library=library, stack_size=8192
        )
        self.machine = Machine(self.program.code, isa)

    def _caller(self):
        """Takes the arguments from a table, so that one program serves every call."""
        convention = CONVENTIONS[self.isa]
        lines = [".bss", "table: .zero 256", ".text", ".globl bare.main", "bare.main:"]
        lines += [f"{convention.stack_adder} [sp], #128", "st lr, [sp, #-128]", "movxm p7, #table"]
        for place in (place for own in self.places for place in own):
            lines.append(f"lda {place if isinstance(place, str) else 'r24'}, [p7], #4")
            lines += [*["nop"] * 6, f"st r24, [sp, #{place}]"] * isinstance(place, int)
        lines += [*["nop"] * 6, "movxm p7, #7", f"jl #{self.function.name}", *["nop"] * 5]
        lines += ["lda lr, [sp, #-128]", *["nop"] * 6, "ret lr"]
        lines += [f"{convention.stack_adder} [sp], #-128", *["nop"] * 4]
        return assemble_object(
            "\n".join([*lines, ""]).replace("table", "bare.table"), load_isa(self.isa)
        )

    def __call__(self, *arguments):
        """Returns the number of bundles that ran."""
        machine, address, arrays, words = self.machine, ARRAYS, [], []
        machine.put(self.program.data_address, np.frombuffer(self.program.data, np.uint8))
        for argument, places in zip(arguments, self.places, strict=True):
            if isinstance(argument, np.ndarray):
                if not any(argument is each for _, each in arrays):
                    machine.put(address, argument)
                    arrays.append((address, argument))
                    address += (argument.nbytes + 255) // 128 * 128
                words.append(next(at for at, each in arrays if each is argument))
            else:
                bits = (
                    argument
                    if isinstance(argument, int)
                    else int.from_bytes(argument.tobytes(), "little")
                )
                words += [bits >> 32 * index & 0xFFFFFFFF for index in range(len(places))]
        machine.put(self.program.symbols["bare.table"], np.array(words, np.uint32))
        kept = dict.fromkeys(CONVENTIONS[self.isa].callee_saved, 7)
        before = machine.core.state.bundles
        machine.run(**kept)
        assert {name: machine[name] for name in kept} == kept
        for address, array in arrays:
            array[...] = machine.get(address, array.dtype, array.size).reshape(array.shape)
        return machine.core.state.bundles - before
