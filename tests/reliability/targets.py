"""For each of our parsers: a sound input, a way to damage it, and what reads it.

Kernel source, LLVM IR and instruction words are fuzzed beside their other tests.
"""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import astuple
from itertools import starmap
from typing import NamedTuple

import numpy as np
from click.testing import CliRunner

from aieplug.arch.assembler import assemble
from aieplug.arch.devices import NPU1, NPU2
from aieplug.arch.disassembler import bundles
from aieplug.arch.isa import load_isa
from aieplug.arch.objects import SourceLine
from aieplug.arch.registers import SHIM
from aieplug.cli import main
from aieplug.errors import Error
from aieplug.formats.code.elf import Elf, Section, Symbol, write_elf
from aieplug.formats.code.elf_tables import (
    ALLOCATE,
    EXECUTE,
    RELOCATABLE,
    SYMBOL,
    RawSection,
    SectionKind,
    write_sections,
)
from aieplug.formats.code.object_file import read_object
from aieplug.formats.containers.built import METADATA_SUFFIX, BuiltDesign, Metadata
from aieplug.formats.containers.cdo import write_cdo
from aieplug.formats.containers.pdi import write_pdi
from aieplug.formats.files.binary import checksum, to_bytes, to_words
from aieplug.formats.streams.commands import (
    BlockWrite,
    Embedded,
    MaskWrite,
    PatchAddress,
    PatchEmbedded,
)
from aieplug.formats.streams.instructions import FORMATS, read_instructions
from aieplug.formats.streams.parameters import Parameter
from aieplug.formats.trace.packets import FILLER, MULTIPLES, REPEATS, SINGLES, START
from aieplug.settings import load_settings
from aieplug_sim import pyxrt
from tests import samples
from tests.drivers.versal import design as versal
from tests.log.buffers import Program, buffer, pack
from tests.reliability.mutations import binary, text, tree

ASSEMBLY = """main: movxm p0, #0x70400 + 4
again: add r0, r0, #1 ; lda r1, [p0, #4]  // counts
jnz r0, #again
.rept 5
nop
.endr
.align 16
done
"""
SETTINGS = b'[tool.aieplug]\nbackend = "sim"\ndevice_index = 1\ntimeout = 2.5\n'
MLIR = b"""aie.device(npu1) {
aiex.npu.write32 {address = 213200 : ui32, column = 0 : i32, row = 2 : i32, value = 65536 : ui32}
aiex.npu.write32 {address = 213204 : ui32, column = 0 : i32, row = 2 : i32, value = 1 : ui32}
aiex.npu.write32 {address = 213216 : ui32, column = 0 : i32, row = 2 : i32, value = 8737 : ui32}
}"""


class Target(NamedTuple):
    data: bytes
    mutate: Callable
    read: Callable


def command(*arguments):
    """Anything but a result or a complaint comes through as it was raised."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        raise Error(result.output)


class Bench:
    """A folder in which to save damaged files, and commands to read them."""

    def __init__(self, folder):
        self.folder = folder

    def saved(self, name, data):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(data)
        return self.folder / name

    def through(self, name, *commands, wrap=bytes):
        """Save the data, and give each command the file in place of `...`."""

        def read(data):
            path = self.saved(name, wrap(data))
            for each in commands:
                command(*(path if word is ... else word for word in each))

        return read


def targets(folder):
    groups = _designs, _streams, _code, _metadata, _saved_runs, _logs, _traces, _user_input
    return {name: target for group in groups for name, target in group(Bench(folder)).items()}


def _designs(bench):
    image, newer = samples.starved(ASSEMBLY), samples.Image(2, NPU2)
    newer.program((1, 2), "mova r0, #3\ndone")
    newer.stream.transfer(1, samples.MM2S, 0, descriptor=2, buffer=6, offset=48, length=4)
    packets = Embedded(".ctrldata", bytes(32), (PatchAddress(12, buffer=0, offset=8),))
    newer.stream.descriptor(samples.SHIM, 0, length=8)
    newer.stream.commands.append(PatchEmbedded(SHIM.descriptors[0] + 4, packets, 0))
    read = bench.through("design", ("info", ...), ("disasm", ...), ("analyze", ...))
    cdo = write_cdo(image.configuration())
    return {
        "xclbin": Target(image.xclbin(), binary, read),
        "xclbin-tables": Target(
            image.xclbin(), binary, lambda x: _as_pyxrt(bench.saved("design", x))
        ),
        "pdi": Target(image.pdi(), binary, read),
        "cdo": Target(cdo, binary, lambda x: read(write_pdi(_signed(x)))),
        "grouped-cdo": Target(_grouped(image.configuration()), binary, lambda x: read(_pdi_of(x))),
        "full-elf": Target(newer.full_elf(), binary, read),
    }


def _streams(bench):
    image = samples.starved(ASSEMBLY)
    xclbin = bench.saved("sound.xclbin", image.xclbin())
    read = bench.through("stream", ("info", xclbin, "--insts", ...))
    return {
        "instruction-elf": Target(image.instruction_elf(), binary, read),
        **{name: Target(image.instructions(name), binary, read) for name in FORMATS},
        "text-stream": Target(read_instructions(image.instructions()).text().encode(), text, read),
    }


def _code(bench):
    isa = load_isa(NPU1.isa)
    code = assemble(ASSEMBLY, isa).code
    read_elf = bench.through("elf", ("disasm", ...), ("analyze", ...))
    analyze = bench.through("code", ("analyze", ...))
    return {
        "core-elf": Target(_elf(), binary, read_elf),
        "object": Target(_object(code), binary, lambda x: (read_object(x), read_elf(x))),
        "listing": Target(_listing(code), text, analyze),
        "xml-profile": Target(_xml_profile(code), text, analyze),
        "text-profile": Target(_text_profile(code), text, analyze),
        "assembly": Target(
            ASSEMBLY.encode(), text, lambda x: assemble(x.decode(errors="replace"), isa)
        ),
    }


def _metadata(bench):
    def beside(design, suffix):
        path = design.with_suffix(suffix)
        return Target(path.read_bytes(), tree, bench.through(path, ("info", design)))

    image = samples.starved(ASSEMBLY)
    metadata = Metadata(1, (Parameter("", "gain", "int16", 3, (8,)),), 64, 64, 5)
    built = BuiltDesign(image.xclbin(), image.instructions(), {(0, 2): _elf()}, metadata)
    info = bench.through("versal", ("info", ...))
    return {
        "riallto": beside(samples.save_application(bench.folder), ".json"),
        "built": beside(built.save(bench.folder / "built"), METADATA_SUFFIX),
        "versal": Target(json.dumps({"aie_metadata": versal.METADATA}).encode(), tree, info),
        "versal-xml": Target(versal.XML, text, lambda x: info(versal.xclbin(xml=x))),
        "versal-xclbin": Target(versal.xclbin(), binary, info),
    }


def _saved_runs(bench):
    copier, insts = samples.save(samples.loopback(), bench.folder)
    compare, run = ("compare", copier, "--insts", insts), bench.folder / "saved.run"
    command(*compare, "zeros", "zeros", "--backend", "sim", "--save", run)
    read = bench.through("run", (*compare, "--against", ...))
    index = zipfile.Path(io.BytesIO(run.read_bytes()), "run.json").read_bytes()
    return {
        "saved-run": Target(run.read_bytes(), binary, read),
        "saved-index": Target(index, tree, lambda x: read(_with_index(run, x))),
    }


def _logs(bench):
    def format_with(template):
        own = Program()
        return str(own.decode(buffer(own.record(template, 1, own.base, 3, 4, 5, 6))))

    program = Program()
    records = [program.record("%d %s %*x", 1, program.address("x"), 3, 4), program.record("%f", 0)]
    strings = bench.saved("strings.elf", write_elf(program.elf()))
    read = bench.through("log", ("log", ..., "--elf", strings))
    return {
        "log": Target(pack(buffer(*records) + buffer(*records, sequence=1)), binary, read),
        "legacy-log": Target(pack([program.base + 2, 1, program.base, 3, 4] * 3), binary, read),
        "printf-format": Target(b"%-5d %.3s %*.2llx %% %#8.1f\n", text, format_with),
    }


def _traces(bench):
    read = bench.through("trace", ("trace", ..., "--perfetto", bench.folder / "timeline.json"))
    packets = bench.saved("sound.trace", _trace())
    return {
        "trace": Target(_trace(), binary, read),
        "text-trace": Target(b"".join(b"%08X\n" % x for x in to_words(_trace())), text, read),
        "npy-trace": Target(_npy(np.frombuffer(_trace(), np.uint32)), binary, read),
        "mlir": Target(MLIR, text, bench.through("mlir", ("trace", packets, "--insts", ...))),
    }


def _user_input(bench):
    def as_options(*start):
        """No command line can hold a zero byte."""
        return lambda x: command(*start, *x.replace(b"\0", b"").decode(errors="replace").split())

    copier, insts = samples.save(samples.loopback(), bench.folder)
    (bench.folder / "options").mkdir()
    run = "run", "--backend", "sim"
    return {
        "npy-buffer": Target(
            _npy(samples.words()),
            binary,
            bench.through("buffer.npy", (*run, copier, "--insts", insts, ..., "zeros")),
        ),
        "run-options": Target(
            b"zeros:int32:4x8 --log 0:32:64 --trace 0:64 -p low.gain=-0x10",
            text,
            as_options(*run, samples.save_application(bench.folder / "options")),
        ),
        "analyze-options": Target(
            b"--elements 8 --elements 0x6=4 --element-bits 16",
            text,
            as_options("analyze", bench.saved("sound.elf", _elf())),
        ),
        "settings": Target(
            SETTINGS, text, lambda x: load_settings(bench.saved("own/pyproject.toml", x).parent)
        ),
    }


def _as_pyxrt(path):
    """The stand-in complains as XRT does."""
    try:
        file = pyxrt.xclbin(str(path))
        return file.get_kernels(), file.get_mems(), file.get_xsa_name(), file._banks("MLIR_AIE")
    except RuntimeError as error:
        raise Error(error) from None


def _signed(cdo):
    cdo = cdo.ljust(20, b"\0")
    return cdo[:16] + to_bytes([checksum(to_words(cdo[:16]))]) + cdo[20 : len(cdo) // 4 * 4]


def _grouped(commands):
    """The size of the commands, the commands in groups of one, and then their data."""
    words, data = [], b""
    for each in commands:
        if isinstance(each, BlockWrite):
            words += 5, 1, 0, each.address, 0, len(each.data) // 4
            data += each.data
        else:
            words += 2 if isinstance(each, MaskWrite) else 3, 1, *astuple(each)
    return to_bytes([4 * len(words), *words]) + data


def _pdi_of(grouped):
    """The last words of the partition's header, which ends where the CDO begins, mark the form."""
    cdo = write_cdo([])
    pdi = write_pdi(cdo)
    end = pdi.index(cdo)
    marks = grouped[:4].ljust(4, b"\0") + to_bytes([0x8866])
    return pdi[: end - 12] + marks + pdi[end - 4 : end] + cdo + grouped[4:]


def _elf():
    code = assemble(ASSEMBLY, load_isa(NPU1.isa)).code
    section = Section(".text", 0, code, True, (Symbol("_ZN2ns4mainEv", 0, len(code), True),))
    lines = [SourceLine(0, "k.cc", 3), SourceLine(6, "k.h", 9)]
    return write_elf(Elf(NPU1.isa, (section,), (Symbol("buffer", 0x70400, 64),)), lines)


def _object(code):
    """It defines `main`, and moves the address of `table`."""
    symbols = [(0, 0, 0, 0, 0), (1, 0, len(code), 0x12, 1), (6, 0, 0, 0x10, 0)]
    sections = [
        RawSection("", 0),
        RawSection(".text", SectionKind.DATA, code, flags=ALLOCATE | EXECUTE),
        RawSection(".symtab", SectionKind.SYMBOLS, b"".join(starmap(SYMBOL.pack, symbols)), 3),
        RawSection(".strtab", SectionKind.STRINGS, b"\0main\0table\0"),
        RawSection(".rela.text", SectionKind.RELOCATIONS, to_bytes([0, 2 << 8 | 41, 4]), 2, 1),
    ]
    linked = write_sections(sections, machine=264, flags=2)
    return linked[:16] + bytes([RELOCATABLE]) + linked[17:]


def _npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def _with_index(path, index):
    file = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, index if name == "run.json" else old.read(name))
    return file.getvalue()


def _trace():
    frames = [SINGLES[0].encode(s=0, q=3), REPEATS[1].encode(n=70), FILLER.encode()]
    frames += [MULTIPLES[2].encode(e=6, q=9000)]
    payload = START.encode(t=5) + b"".join(frames) * 2 + 4 * FILLER.encode()
    words = [int.from_bytes(payload[at : at + 4], "big") for at in range(0, 28, 4)]
    return to_bytes([0x00220001, *words, 0x00220001, *words[2:], *words[2:4]])


def _bundles(code):
    found = bundles(code, load_isa(NPU1.isa))
    return [(each.address, code[each.address :][: each.size][::-1]) for each in found]


def _listing(code):
    rows = [
        f"{address} {' '.join(f'0x{byte:02x}' for byte in data)}  NOP"
        for address, data in _bundles(code)
    ]
    return "\n".join([".label main", *rows]).encode()


def _text_profile(code):
    rows = [("PC", "Instruction", "Assembly", "Exe-count", "Cycles")]
    rows += [["-" * width for width in (6, 48, 10, 10, 10)]]
    rows += [(address, data.hex(" "), "NOP", 2, 3) for address, data in _bundles(code)]
    table = "".join("{:>6} {:48} {:10} {:>10} {:>10}\n".format(*row) for row in rows)
    return f"Profiling information for a core\n\nFunction detail: main main\n\n{table}".encode()


def _xml_profile(code):
    rows = [
        f"<instruction><address>{address}</address><assembly>NOP</assembly>"
        + "".join(f"<word>{byte:02x}</word>" for byte in data[::-1])
        + "<execute_count>2</execute_count><cycle_count>3</cycle_count></instruction>"
        for address, data in _bundles(code)
    ]
    function = "<function><function_name>main</function_name>" + "".join(rows) + "</function>"
    return f"<profile>{function}</profile>".encode()
