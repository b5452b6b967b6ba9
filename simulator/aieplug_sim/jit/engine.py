"""Compiles LLVM IR for the host, and loads the result into this process."""

import functools
import threading
from collections.abc import Callable, Mapping

from llvmlite import binding as llvm

from . import cache

_lock = threading.RLock()  # a target machine serves one compilation at a time
_routines: dict[str, "Library"] = {}  # never unloaded, since any library may call them


def _new_machine(level: int) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=level,
        jit=True,
    )


_machine = functools.cache(_new_machine)


@functools.cache
def _passes(flatten: bool) -> llvm.ModulePassManager:
    """Kept and used again, since llvmlite never frees one.

    To flatten is to put variables in registers, and `alwaysinline` functions in their callers.
    """
    passes = llvm.create_new_module_pass_manager()
    if flatten:
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_always_inliner_pass()
    passes.add_instruction_combine_pass()
    if flatten:
        passes.add_simplify_cfg_pass()
    return passes


def _builder() -> llvm.PassBuilder:
    return llvm.create_pass_builder(_machine(2), llvm.create_pipeline_tuning_options(2))


def _parsed(ir: str, context: llvm.ContextRef, *, flatten: bool) -> llvm.ModuleRef:
    module, machine = llvm.parse_assembly(ir, context), _machine(2)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    _passes(flatten).run(module, _builder())
    return module


def compile_object(ir: str) -> bytes:
    """Optimises it only lightly: translated bundles gain too little from more."""
    with _lock, llvm.create_context() as context, _parsed(ir, context, flatten=False) as module:
        return bytes(_machine(2).emit_object(module))


def compile_modules(plain: str, hot: str) -> bytes:
    """One object of both. Only `hot` gets LLVM's whole optimiser, which is far slower."""
    with _lock, llvm.create_context() as context, _parsed(plain, context, flatten=True) as module:
        optimised, builder = _parsed(hot, context, flatten=True), _builder()
        builder.getModulePassManager().run(optimised, builder)
        module.link_in(optimised)
        return bytes(_machine(2).emit_object(module))


class Library:
    """Loaded code. Its addresses are good for as long as it lives."""

    def __init__(self, host_object: bytes) -> None:
        with _lock:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(0))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(host_object))
            self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        return int(self._engine.get_function_address(symbol))


def cached_library(name: str, make_ir: Callable[[], str]) -> Library:
    """A library whose IR depends only on `name` and the simulator's source."""
    return Library(cache.cached(name, lambda: compile_object(make_ir())))


def load_routines(routines: Mapping[str, bytes]) -> None:
    """Let libraries loaded from now on call these host objects, each by its name."""
    with _lock:
        for name in routines.keys() - _routines.keys():
            _routines[name] = Library(routines[name])
            llvm.add_symbol(name, _routines[name].address(name))
