"""printf.h, built for the host and for a bare 32-bit target."""

import importlib.util
import io
import platform
import re
import shutil
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from aieplug.formats.code.elf import Elf, Section
from aieplug.log import LogDecoder, include_dir, layout

STRICT = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{include_dir()}", "-x", "c++"]
needs_gcc = pytest.mark.skipif(
    not shutil.which("g++") or (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="needs g++ on x86-64 Linux, whose fixed addresses fit a record's head",
)

HOST = r"""
#include <aieplug/printf.h>
#include <stdio.h>
extern "C" unsigned aieplug_core_id() { return 3 << 16 | 4; }
extern "C" unsigned long long aieplug_cycles() { return 1ull << 40; }
struct bfloat16 {
    unsigned short bits;
    operator float() const { return __builtin_bit_cast(float, unsigned(bits) << 16); }
};
enum class Colour { red = 5 };
unsigned roomy[128], small[6 + 7 + 1];
#define BOTH(...) (aieplug::printf(__VA_ARGS__), fprintf(stderr, __VA_ARGS__))
int main() {
    aieplug::printf("before any log\n");
    aieplug::start_log(roomy, sizeof roomy);
    BOTH("plain 100%%\n");
    BOTH("%d %u %hhd %hx %c %d\n", -5, 4000000000u, (signed char)-3, (short)-1, 'q', true);
    BOTH("%lld %#llx %d\n", -(1ll << 62), ~0ull, 9);
    BOTH("%.3f %e|%-*.*s|%p\n", 1.5f, -1e-20f, 6, 2, "text", (void *)0x70010);
    BOTH("%.17g %d %.17g\n", 0.1, 1, 0.1f);
    aieplug::printf("%g %d %u %u %llu\n", bfloat16{0xC049}, Colour::red, aieplug::column(),
                    aieplug::row(), aieplug::cycles());
    small[13] = 0xABCD;
    aieplug::start_log(small, sizeof small - 4);
    for (int i = 0; i < 5; ++i) aieplug::printf("%d %d\n", i, i * i);
    aieplug::printf("would fit\n");
    aieplug::stop_log();
    aieplug::printf("after the log\n");
    fwrite(roomy, sizeof roomy, 1, stdout);
    fwrite(small, sizeof small - 4, 1, stdout);
    return small[13] != 0xABCD;
}
"""


def build(command, source, status=0):
    done = subprocess.run([*command, "-"], input=source, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


@needs_gcc
@pytest.mark.parametrize("options", [["-O2"], ["-O0", "-std=c++17"]])
def test_the_log_reads_as_the_c_library_prints(tmp_path, options):
    program = tmp_path / "host"
    build(["g++", *STRICT, *options, "-no-pie", "-fno-pie", "-o", program], HOST)
    done = subprocess.run([program], capture_output=True, check=True)
    constants = ELFFile(io.BytesIO(program.read_bytes())).get_section_by_name(".rodata")
    elf = Elf(None, (Section(".rodata", constants["sh_addr"], constants.data(), False),))
    log = LogDecoder(elf).decode(done.stdout)
    assert log.texts == [
        *done.stderr.decode().splitlines(keepends=True),
        "-3.14062 5 3 4 1099511627776\n",
        *("0 0\n", "1 1\n", "[the log was full: 4 records were dropped]\n"),
    ]
    assert {record.tile for record in log} == {(3, 4)}
    header = layout.Header(*memoryview(done.stdout[512:536]).cast("I"))
    assert (header.sequence, 4 * header.used) == (1, 2 * 12)


MISTAKES = {
    '"%d %d", 1': "too_few_arguments",
    '"%*d", 1': "too_few_arguments",
    '"%d", 1, 2': "too_many_arguments",
    '"%d", 1.0f': "needs_an_integer_of_32_bits",
    '"%u", aieplug::cycles()': "needs_an_integer_of_32_bits",
    '"%lld", 1': "needs_a_64_bit_integer",
    '"%f", 1': "needs_a_float",
    '"%s", 1': "needs_a_constant_string",
    '"%p", 1': "needs_a_pointer",
    '"%n", &number': "does_not_know_this_conversion",
    '"%Lf", 1.0': "does_not_know_this_conversion",
    '"50%"': "does_not_know_this_conversion",
    "variable": "constant expression",
}


@needs_gcc
@pytest.mark.parametrize("arguments", MISTAKES)
def test_a_mistake_does_not_compile(arguments):
    source = f"""#include <aieplug/printf.h>
        int number; const char *variable; void kernel() {{ aieplug::printf({arguments}); }}"""
    assert MISTAKES[arguments] in build(["g++", *STRICT, "-fsyntax-only"], source, status=1)


def test_the_header_uses_the_layouts_names():
    header = (include_dir() / "aieplug" / "printf.h").read_text()
    names = [value for name, value in vars(layout).items() if re.search("FUNCTION|VARIABLE", name)]
    assert len(names) == 6 and all(name in header for name in names)
    assert f"Word {', '.join(layout.Header._fields)};" in header


@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs the ziglang package")
def test_plain_clang_needs_no_library_and_no_function_for_a_signature(tmp_path):
    source = """#include <aieplug/printf.h>
        extern "C" void two(int a, int b) { aieplug::printf("%d %d", a, b); }
        extern "C" void more(void *log, __bf16 x, float y) {
            aieplug::start_log(log, 256);
            aieplug::printf("%f %g %llu %s", x, y, aieplug::cycles(), "text");
        }"""
    target = tmp_path / "kernel.o"
    clang = [sys.executable, "-m", "ziglang", "clang", "--target=riscv32", "-march=rv32im"]
    build([*clang, "-ffreestanding", "-nostdinc", "-O2", "-c", "-o", target, *STRICT], source)
    table = ELFFile(io.BytesIO(target.read_bytes())).get_section_by_name(".symtab")
    symbols = {each.name: each for each in table.iter_symbols() if each.name[:1].isalpha()}
    functions = {name for name, each in symbols.items() if each["st_info"]["type"] == "STT_FUNC"}
    undefined = {name for name, each in symbols.items() if each["st_shndx"] == "SHN_UNDEF"}
    assert functions == {"two", "more", layout.APPEND_FUNCTION}
    assert undefined == {layout.CORE_ID_FUNCTION, layout.CYCLES_FUNCTION}
    assert symbols["two"]["st_size"] <= 80
