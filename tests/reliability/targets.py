"""For each of our parsers: a sound file, a way to damage it, and what reads it."""

import io
import json
import zipfile
from collections.abc import Callable
from typing import NamedTuple

from click.testing import CliRunner

from aieplug.arch.assembler import assemble
from aieplug.arch.devices import NPU1, NPU2
from aieplug.arch.disassembler import bundles
from aieplug.arch.isa import load_isa
from aieplug.arch.objects import SourceLine
from aieplug.cli import main
from aieplug.errors import Error
from aieplug.formats.binary import checksum, to_bytes, to_words
from aieplug.formats.built import METADATA_SUFFIX, BuiltDesign, Metadata
from aieplug.formats.cdo import write_cdo
from aieplug.formats.elf import Elf, Section, Symbol, write_elf
from aieplug.formats.instructions import FORMATS, read_instructions
from aieplug.formats.object_file import read_object
from aieplug.formats.parameters import Parameter
from aieplug.formats.pdi import write_pdi
from aieplug.formats.trace_packets import FILLER, MULTIPLES, REPEATS, SINGLES, START
from aieplug.settings import load_settings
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


def targets(folder):
    def saved(name, data):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
        return folder / name

    def through(name, *commands, wrap=bytes):
        """Save the data, and give each command the file in place of `...`."""

        def read(data):
            path = saved(name, wrap(data))
            for each in commands:
                command(*(path if word is ... else word for word in each))

        return read

    def beside(path, design):
        return Target(path.read_bytes(), tree, through(path, ("info", design)))

    image, newer = samples.starved(ASSEMBLY), samples.Image(2, NPU2)
    newer.program((1, 2), "mova r0, #3\ndone")
    newer.stream.transfer(1, samples.MM2S, 0, descriptor=2, buffer=6, offset=48, length=4)
    xclbin = saved("sound.xclbin", image.xclbin())
    design = through("design", ("info", ...), ("disasm", ...), ("analyze", ...))
    stream = through("stream", ("info", xclbin, "--insts", ...))
    code = assemble(ASSEMBLY, load_isa(NPU1.isa)).code
    section = Section(".text", 0, code, True, (Symbol("main", 0, len(code), True),))
    lines = [SourceLine(0, "k.cc", 3), SourceLine(6, "k.h", 9)]
    elf = write_elf(Elf(NPU1.isa, (section,), (Symbol("buffer", 0x70400, 64),)), lines)

    program = Program()
    records = [program.record("%d %s %*x", 1, program.address("x"), 3, 4), program.record("%f", 0)]
    strings = saved("strings.elf", write_elf(program.elf()))
    log = through("log", ("log", ..., "--elf", strings))
    trace = through("trace", ("trace", ..., "--perfetto", folder / "timeline.json"))
    packets = saved("sound.trace", _trace())

    built = BuiltDesign(
        *(image.xclbin(), image.instructions(), {(0, 2): elf}),
        Metadata(1, (Parameter("", "gain", "int16", 3, (8,)),), 64, 64, 5),
    ).save(folder / "built")
    application = samples.save_application(folder)
    copier, insts = samples.save(samples.loopback(), folder)
    run = folder / "saved.run"
    compare = "compare", copier, "--insts", insts
    command(*compare, "zeros", "zeros", "--backend", "sim", "--save", run)
    against = *compare, "--against", ...
    return {
        "xclbin": Target(image.xclbin(), binary, design),
        "pdi": Target(image.pdi(), binary, design),
        "cdo": Target(write_cdo(image.configuration()), _signed, lambda x: design(write_pdi(x))),
        "full-elf": Target(newer.full_elf(), binary, design),
        "instruction-elf": Target(image.instruction_elf(), binary, stream),
        **{name: Target(image.instructions(name), binary, stream) for name in FORMATS},
        "text-stream": Target(
            read_instructions(image.instructions()).text().encode(), text, stream
        ),
        "core-elf": Target(elf, binary, through("elf", ("disasm", ...), ("analyze", ...))),
        "object": Target(elf[:16] + b"\1" + elf[17:], binary, read_object),
        "riallto": beside(application.with_suffix(".json"), application),
        "built": beside(built.with_suffix(METADATA_SUFFIX), built),
        "versal": Target(
            json.dumps({"aie_metadata": versal.METADATA}).encode(),
            tree,
            through("versal", ("info", ...)),
        ),
        "versal-xml": Target(
            versal.XML, text, through("versal", ("info", ...), wrap=lambda x: versal.xclbin(xml=x))
        ),
        "saved-run": Target(run.read_bytes(), binary, through("run", against)),
        "saved-index": Target(
            zipfile.ZipFile(io.BytesIO(run.read_bytes())).read("run.json"),
            tree,
            through("run", against, wrap=lambda index: _with_index(run, index)),
        ),
        "log": Target(pack(buffer(*records) + buffer(*records, sequence=1)), binary, log),
        "legacy-log": Target(pack([program.base + 2, 1, program.base, 3, 4] * 3), binary, log),
        "trace": Target(_trace(), binary, trace),
        "text-trace": Target(b"".join(b"%08X\n" % x for x in to_words(_trace())), text, trace),
        "mlir": Target(MLIR, text, through("mlir", ("trace", packets, "--insts", ...))),
        "listing": Target(_listing(code), text, through("code.lst", ("analyze", ...))),
        "profile": Target(_profile(code), text, through("profile.xml", ("analyze", ...))),
        "assembly": Target(
            ASSEMBLY.encode(), text, lambda data: assemble(data.decode(), load_isa(NPU1.isa))
        ),
        "settings": Target(
            SETTINGS, text, lambda data: load_settings(saved("own/pyproject.toml", data).parent)
        ),
    }


def _signed(rng, cdo):
    cdo = binary(rng, cdo).ljust(20, b"\0")
    return cdo[:16] + to_bytes([checksum(to_words(cdo[:16]))]) + cdo[20 : len(cdo) // 4 * 4]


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


def _profile(code):
    rows = [
        f"<instruction><address>{address}</address><assembly>NOP</assembly>"
        + "".join(f"<word>{byte:02x}</word>" for byte in data[::-1])
        + "<execute_count>2</execute_count><cycle_count>3</cycle_count></instruction>"
        for address, data in _bundles(code)
    ]
    function = "<function><function_name>main</function_name>" + "".join(rows) + "</function>"
    return f"<profile>{function}</profile>".encode()
