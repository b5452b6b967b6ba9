"""LLVM's usual optimisation, without its vectorisers or unrolling, which are ours to do."""

from collections.abc import Collection
from dataclasses import replace
from math import inf
from threading import Lock

import llvmlite.binding as llvm

from aieplug.compiler.ir.flow import Loop, constant_turns, natural_loops
from aieplug.compiler.ir.kernel import ScalarKernel
from aieplug.compiler.ir.text.printer import print_module
from aieplug.compiler.ir.text.reader import read_module
from aieplug.compiler.ir.values import CASTS, Block, Function, Module, Unsupported

_MOST_TURNS_WITH_IDS, _MOST_TURNS_WITHOUT = 32, 9  # without ids, lanes must come from a loop
_LONGEST_UNROLLED = 600  # instructions
_LONGEST_FUNCTION = 6000  # instructions that make code: far beyond 16 KB of program memory
_MOST_LOOPS = 128
_MAKE_NO_CODE = CASTS | {"phi", "ptradd", "br", "freeze", "alloca"}
_OPTION_LOCK = Lock()  # LLVM's options belong to the whole process


def host_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(opt=1)


def verified(text: str) -> llvm.ModuleRef:
    with _OPTION_LOCK:  # or else the parser itself verifies, and aborts the process on a fault
        llvm.set_option("aieplug", "--disable-auto-upgrade-debug-info")
    try:
        parsed = llvm.parse_assembly(text, llvm.create_context())
        parsed.verify()
    except RuntimeError as error:
        raise Unsupported(f"LLVM does not accept this kernel: {str(error)[:400]}") from None
    return parsed


def optimise(module: Module, unroll: Collection[Block] = ()) -> Module:
    """A new module, in which the loops whose latches are in `unroll` are unrolled in full."""
    parsed = verified(print_module(module, unroll))
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    options.loop_unrolling = False
    passes = llvm.create_pass_builder(host_machine(), options)
    manager = passes.getModulePassManager()
    with _OPTION_LOCK:
        # This would carry a[i + 1] over to the next turn's a[i], and so hide a stream of loads.
        llvm.set_option("aieplug", "--enable-load-in-loop-pre=false")
        try:
            manager.run(parsed, passes)
        finally:
            llvm.set_option("aieplug", "--enable-load-in-loop-pre=true")
            llvm.NewPassManager._dispose(manager)  # llvmlite's own close() does not free it
            manager.detach()
    return read_module(str(parsed))


def simplified(kernel: ScalarKernel, unroll: bool = True) -> ScalarKernel:
    """Optimise a kernel and unroll its short loops."""
    module = optimise(kernel.module)
    _check_length(module.functions[kernel.name])
    if not unroll:
        return replace(kernel, module=module)
    most_turns = _MOST_TURNS_WITH_IDS if kernel.size else _MOST_TURNS_WITHOUT
    latches = [
        loop.latches[0]
        for function in module.functions.values()
        for loop in natural_loops(function)
        if _unrolled_length(loop, most_turns) <= _LONGEST_UNROLLED
    ]
    return replace(kernel, module=optimise(module, latches) if latches else module)


def _check_length(function: Function) -> None:
    """The later stages would take minutes to find that it does not fit."""
    work = [it for it in function.instructions() if it.op not in _MAKE_NO_CODE]
    if len(work) > _LONGEST_FUNCTION:
        raise Unsupported(
            f"this kernel has {len(work):,} operations, and a tile's program memory holds fewer "
            f"than {_LONGEST_FUNCTION:,}: use loops",
            work[_LONGEST_FUNCTION].line,
        )
    if len(loops := natural_loops(function)) > _MOST_LOOPS:
        raise Unsupported(
            f"this kernel has {len(loops):,} loops, and may have {_MOST_LOOPS}: nest those that "
            "are alike in one more",
            loops[_MOST_LOOPS].latches[0].terminator.line,
        )


def _unrolled_length(loop: Loop, most_turns: int) -> float:
    inner = {block for child in loop.children for block in child.blocks}
    own = sum(len(block.instructions) for block in loop.blocks if block not in inner)
    turns = constant_turns(loop) or inf
    body = own + sum(_unrolled_length(child, most_turns) for child in loop.children)
    return turns * body if turns <= most_turns else inf
