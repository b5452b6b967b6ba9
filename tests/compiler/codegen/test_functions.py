"""Whole functions and their calls, from LLVM IR to results on a bare core."""

import re

import numpy as np
import pytest

from aieplug.compiler import ir
from aieplug.compiler.codegen import compile_module
from aieplug.errors import CompileError
from aieplug.formats.code.elf import read_elf
from tests.compiler.bare import read
from tests.compiler.codegen import random_ir
from tests.compiler.codegen.rig import Kernel, both_isas, checked


@both_isas
def test_random_programs_agree_with_the_host(isa):
    seeds = {"aie2": [6, 8, 14], "aie2p": [1, 3, 7]}[isa]
    programs = [random_ir.check(seed, isa) for seed in seeds]
    assert any(each.assembly.count("[sp, ") > 40 for each in programs)
    assert any(loop.stages > 1 for each in programs for loop in each.loops)


@both_isas
def test_calls_through_tables_recursion_and_unaligned_words(isa):
    text = """
    @table = constant [2 x ptr] [ptr @fibonacci, ptr @negate]
    define void @main(ptr %out, i32 %n) {
      %bit = and i32 %n, 1
      %entry = getelementptr ptr, ptr @table, i32 %bit
      %function = load ptr, ptr %entry
      %value = call i32 %function(i32 %n)
      %odd = getelementptr i8, ptr %out, i32 1
      store i32 %value, ptr %odd, align 1
      %again = load i32, ptr %odd, align 1
      %float = sitofp i32 %again to float
      %far = getelementptr i8, ptr %out, i32 8
      store float %float, ptr %far, align 4
      ret void
    }
    define i32 @negate(i32 %n) {
      %result = sub i32 0, %n
      ret i32 %result
    }
    define i32 @fibonacci(i32 %n) {
      switch i32 %n, label %recur [i32 0, label %base i32 1, label %base]
    base:
      ret i32 %n
    recur:
      %a = sub i32 %n, 1
      %b = sub i32 %n, 2
      %x = call i32 @fibonacci(i32 %a)
      %y = call i32 @fibonacci(i32 %b)
      %sum = add i32 %x, %y
      ret i32 %sum
    }"""
    bare, out = checked(text, isa), np.zeros(12, np.uint8)
    for n, expected in [(10, 55), (7, -7)]:
        bare(out, n)
        assert out[1:5].view(np.int32) == out[8:].view(np.float32) == expected


@both_isas
def test_a_printf_takes_few_bytes_and_lines_reach_the_elf(isa):
    def program(calls):
        k = Kernel()
        for number in range(calls):
            k.line = ir.SourceLine("käse.py", 10 + number)
            record, text = k.alloca(12, 4), k.module.add(ir.Global(f"text{number}", b"%d %d\0"))
            for offset, word in zip(
                (0, 4, 8), (text, k.n, ir.Constant(ir.I32, number)), strict=True
            ):
                k.store(word, k.ptradd(record, offset))
            k.call("aieplug_log_append", ir.VOID, record, ir.Constant(ir.I32, 2))
        return k.on(isa)

    def code_size(bare):
        return sum(len(each.data) for each in read_elf(bare.program.elf).sections if each.is_code)

    many = program(11)
    assert (code_size(many) - code_size(program(1))) / 10 <= 40
    lines = {(x.file, x.line) for section in many.compiled.object.sections for x in section.lines}
    assert lines == {("käse.py", 10 + number) for number in range(11)}
    assert "käse.py".encode() in many.program.elf


@both_isas
def test_narrow_arguments_reach_foreign_code_as_whole_words(isa):
    """The callee is compiled apart, and reads words, as a function from Peano may."""
    caller = """declare void @foreign(ptr, i8 signext, i16 zeroext)
define void @f(ptr %out, i32 %n) {
  %byte = trunc i32 %n to i8
  %half = trunc i32 %n to i16
  call void @foreign(ptr %out, i8 signext %byte, i16 zeroext %half)
  ret void
}"""
    callee = """define void @foreign(ptr %out, i32 %a, i32 %b) {
  %next = getelementptr i8, ptr %out, i32 4
  store i32 %a, ptr %out
  store i32 %b, ptr %next
  ret void
}"""
    module, out = read(caller), np.zeros(2, np.int32)
    module.add(read(callee).functions["foreign"])
    checked(module, isa)(out, 0x1234_8180)
    assert list(out) == [-128, 0x8180]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%a = alloca [70000 x i8]\ncall void @g(ptr %a)", "take 70016 bytes, more than a tile"),
        ("%a = udiv i128 %n, %n\nstore i128 %a, ptr @g", "no division of 128-bit integers"),
        ("call void @g(i128 %n)", "cannot take or return i128"),
    ],
)
def test_refusals_name_their_cause(body, message):
    text = (
        f"declare void @g(...)\ndefine void @f() {{\n%n = load i128, ptr @g\n{body}\nret void\n}}"
    )
    with pytest.raises(CompileError, match=re.escape(message)):
        compile_module(read(text), "aie2")


def test_code_that_could_never_fit_is_refused_before_it_is_scheduled():
    k = Kernel()
    value = k.n
    for _ in range(8200):
        value = k.binary("xor", k.n, value)
    k.store(value, k.arrays[0])
    k.ret()
    with pytest.raises(CompileError, match="would not fit in a core's 16,384 bytes"):
        compile_module(k.module, "aie2")


def test_a_callee_is_not_taken_for_a_helper_because_of_its_name():
    """The run-time library's arithmetic leaves vector registers alone. Other code need not."""
    text = """define void @f(ptr %out, ptr %in) {
      %kept = load <16 x i32>, ptr %in, align 64
      call void @__fill(ptr %in)
      store <16 x i32> %kept, ptr %out, align 64
      ret void
    }
    define void @__fill(ptr %to) {
      store <16 x i32> splat (i32 7), ptr %to, align 64
      ret void
    }"""
    out, source = np.zeros(16, np.int32), np.arange(16, dtype=np.int32)
    checked(text, "aie2")(out, source)
    assert list(out) == list(range(16)) and (source == 7).all()
