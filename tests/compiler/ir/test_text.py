"""Reading and printing are judged by LLVM, and by running what comes back."""

import numpy as np
import pytest

from aieplug import CompileError
from aieplug.compiler import ir
from aieplug.compiler.ir.flow import constant_turns
from aieplug.compiler.ir.host import run_on_host
from aieplug.compiler.ir.optimiser import optimise, verified

TEXT = r"""
%pair = type { i8, [2 x i32], float }
@"a table" = internal constant [2 x %pair] [%pair zeroinitializer, %pair { i8 -1, [2 x i32] [i32 5, i32 6], float 1.5 }]
@text = private constant [4 x i8] c"a\22\\\00"
@link = global { i16, ptr } { i16 7, ptr getelementptr (i8, ptr @text, i32 2) }

define void @f(ptr %out, i32 %0) {
  switch i32 %0, label %other [
    i32 1, label %end
    i32 4, label %end
  ]
other:
  %at = getelementptr [2 x %pair], ptr @"a table", i32 0, i32 1, i32 1, i32 %0
  br label %end
end:
  %p = phi ptr [ %at, %other ], [ getelementptr (%pair, ptr @"a table", i32 1, i32 1, i32 1), %1 ], [ getelementptr (%pair, ptr @"a table", i32 1, i32 1, i32 1), %1 ]
  %x = load i32, ptr %p
  %one = insertelement <2 x i32> <i32 0, i32 10>, i32 %x, i64 0
  %two = shufflevector <2 x i32> %one, <2 x i32> poison, <2 x i32> <i32 1, i32 0>
  %sum = add <2 x i32> %two, splat (i32 100)
  store <2 x i32> %sum, ptr %out
  ret void
}
"""  # noqa: E501


def read(text):
    return ir.read_module(str(verified(text)))


def test_globals_are_laid_out_as_in_c():
    found = read(ir.print_module(read(TEXT))).globals
    pair = np.dtype([("a", "i1"), ("b", "i4", 2), ("c", "f4")], align=True)
    assert np.frombuffer(found["a table"].data, pair)[1] == np.array((-1, (5, 6), 1.5), pair)
    assert (found["text"].data, found["link"].addresses) == (b'a"\\\0', {4: ("text", 2)})


@pytest.mark.parametrize(("argument", "expected"), [(0, 105), (1, 106), (4, 106)])
def test_switches_and_constant_expressions_keep_their_meaning(argument, expected):
    module, out = read(TEXT), np.zeros(2, np.int32)
    del module.globals["link"]  # the host's pointers are wider
    run_on_host(optimise(module), "f", [out, np.int32(argument)])
    assert out.tolist() == [110, expected]


@pytest.mark.parametrize("type", [ir.BF16, ir.F32, ir.F64, ir.I8, ir.I64])
def test_constants_keep_their_bits(type):
    for bits in [1, -1, -2, 1 << type.bits - 1, *np.random.default_rng(0).integers(0, 2**63, 30)]:
        function, constant = ir.Function("f", type), ir.Constant(type, int(bits))
        ir.Builder(function.add_block()).ret(constant)
        (returned,) = (
            read(ir.print_module(ir.Module({"f": function}))).functions["f"].instructions()
        )
        assert returned.operands == [constant]


def test_source_lines_outlast_the_optimiser():
    module, line = read(TEXT), ir.SourceLine('C:\\a "b"\\é.py', 12)
    for instruction in module.functions["f"].instructions():
        instruction.line = line
    assert optimise(module).functions["f"].blocks[-1].terminator.line == line


@pytest.mark.parametrize(
    ("start", "step", "test", "turns"),
    [(0, 1, "ne i32 %next, 5", 5), (1, 3, "slt i32 %next, 9", 3), (9, -2, "sgt i32 %k, 2", 5)],
)
def test_loops(start, step, test, turns):
    function = read(f"""define void @f(i1 %again) {{
    entry: br label %outer
    outer: br label %inner
    inner:
      %k = phi i32 [{start}, %outer], [%next, %inner]
      %next = add i32 %k, {step}
      %more = icmp {test}
      br i1 %more, label %inner, label %latch
    latch: br i1 %again, label %outer, label %end
    end: ret void
    }}""").functions["f"]
    outer, inner = ir.natural_loops(function)
    assert [block.name for block in outer.blocks] == ["outer", "inner", "latch"]
    assert (inner.parent, constant_turns(inner), constant_turns(outer)) == (outer, turns, None)


def test_what_is_not_understood_is_refused():
    with pytest.raises(CompileError, match="atomicrmw"):
        read("define void @f(ptr %p) { %x = atomicrmw add ptr %p, i32 1 seq_cst\n ret void }")


def test_a_module_that_llvm_rejects_is_an_error_and_no_abort():
    function = ir.Function("f")
    builder = ir.Builder(function.add_block())
    builder.call("llvm.smax.i32", ir.I32, ir.Constant(ir.I32, 1))
    builder.ret()
    with pytest.raises(CompileError, match="LLVM does not accept"):
        optimise(ir.Module({"f": function}))
