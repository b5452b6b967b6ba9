"""LLVM's usual optimisation, without its vectorisers or unrolling, which are ours to do."""

from collections.abc import Collection
from dataclasses import replace
from math import inf

import llvmlite.binding as llvm

from aieplug.compiler.ir.flow import Loop, constant_turns, natural_loops
from aieplug.compiler.ir.kernel import ScalarKernel
from aieplug.compiler.ir.printer import print_module
from aieplug.compiler.ir.reader import read_module
from aieplug.compiler.ir.values import Block, Module

_LONGEST_UNROLLED = 600  # instructions


def host_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(opt=1)


def verified(text: str) -> llvm.ModuleRef:
    parsed = llvm.parse_assembly(text, llvm.create_context())
    parsed.verify()
    return parsed


def optimise(module: Module, unroll: Collection[Block] = ()) -> Module:
    """A new module, in which the loops whose latches are in `unroll` are unrolled in full."""
    parsed = verified(print_module(module, unroll))
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    options.loop_unrolling = False
    passes = llvm.create_pass_builder(host_machine(), options)
    # This would carry a[i + 1] over to the next turn's a[i], and so hide a stream of loads.
    llvm.set_option("aieplug", "--enable-load-in-loop-pre=false")
    try:
        passes.getModulePassManager().run(parsed, passes)
    finally:
        llvm.set_option("aieplug", "--enable-load-in-loop-pre=true")
    return read_module(str(parsed))


def simplified(kernel: ScalarKernel, unroll: bool = True) -> ScalarKernel:
    """Optimise a kernel and unroll its short loops. Without ids, lanes must come from a loop."""
    module = optimise(kernel.module)
    latches = [
        loop.latches[0]
        for function in module.functions.values()
        for loop in natural_loops(function)
        if unroll
        and _unrolled_length(loop, most_turns=32 if kernel.size else 9) <= _LONGEST_UNROLLED
    ]
    return replace(kernel, module=optimise(module, latches) if latches else module)


def _unrolled_length(loop: Loop, most_turns: int) -> float:
    inner = {block for child in loop.children for block in child.blocks}
    own = sum(len(block.instructions) for block in loop.blocks if block not in inner)
    turns = constant_turns(loop) or inf
    body = own + sum(_unrolled_length(child, most_turns) for child in loop.children)
    return turns * body if turns <= most_turns else inf
