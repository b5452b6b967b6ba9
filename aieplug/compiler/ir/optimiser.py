"""LLVM's usual optimisation, without its vectorisers or unrolling, which are ours to do."""

import llvmlite.binding as llvm

from aieplug.compiler.ir.printer import print_module
from aieplug.compiler.ir.reader import read_module
from aieplug.compiler.ir.values import Module


def host_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(opt=1)


def verified(text: str) -> llvm.ModuleRef:
    parsed = llvm.parse_assembly(text, llvm.create_context())
    parsed.verify()
    return parsed


def optimise(module: Module, unroll: bool = False) -> Module:
    """A new module. With `unroll`, short loops of known length are unrolled in full."""
    parsed = verified(print_module(module))
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    options.loop_unrolling = unroll
    passes = llvm.create_pass_builder(host_machine(), options)
    passes.getModulePassManager().run(parsed, passes)
    return read_module(str(parsed))
