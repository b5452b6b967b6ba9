"""Small programs with symbols, whose 64 bytes of output at `result` go to the host."""

import numpy as np

import aieplug
from aieplug.arch.assembler import assemble
from aieplug.arch.isa import load_isa
from aieplug.design.image import MM2S
from aieplug.formats.code.elf import Elf, Section, Symbol, write_elf
from tests.simulator.fabric.rig import CORE, collect, through

DATA = np.arange(1, 33, dtype=np.int32)
VARIABLES = {"result": 0x70400, "table": 0x71000, "scratch": 0x72000}
START = "movxm sp, #0x70000", "movxm p0, #0x71000", "movxm p1, #0x70400", "movxm p2, #0x72000"
FINISH = "movxm r1, #1", "rel #48, r1", "done"


def corpus_runner(case, checks):
    files = [
        case.folder / case.manifest[key] for key in ("design", "insts") if key in case.manifest
    ]
    kernel, elfs = case.manifest.get("kernel"), sorted(case.folder.glob("core*.elf"))
    return aieplug.Runner(*files, kernel=kernel, elfs=elfs, backend="sim", checks=checks)


def assembled(functions):
    """No-ops follow each line, so that it is complete before the next begins."""
    pause = "\n" + "nop\n" * 9
    text = "".join(
        f".align 16\n{name}:\n{pause.join(lines)}{pause}" for name, lines in functions.items()
    )
    return assemble(f"{text}.align 16\n", load_isa("aie2"))


def elf_of(program, functions):
    symbols = tuple(Symbol(name, program.symbols[name], is_function=True) for name in functions)
    variables = tuple(Symbol(name, address) for name, address in VARIABLES.items())
    return write_elf(Elf("aie2", (Section(".text", 0, program.code, True, symbols),), variables))


class Example:
    """`main` begins with p0 at `table`, which holds DATA, p1 at `result` and p2 at `scratch`."""

    def __init__(self, *main, finish=FINISH, **others):
        functions = {"main": [*START, *main, *finish], **others}
        program = assembled(functions)
        self.labels, self.elf = program.symbols, elf_of(program, functions)
        self.image = image = through(CORE)
        image.program(CORE, program.code)
        image.data(CORE, 0x1000, DATA.tobytes())
        image.descriptor(CORE, 0, address=0x100, length=16, acquire_lock=0, acquire_value=-1)
        image.start(CORE, MM2S, 0, 0)
        collect(image, 16, buffer=0)

    def runner(self, symbols=True, checks=True):
        image, elfs = self.image, [self.elf] if symbols else []
        return aieplug.Runner(
            image.xclbin(), image.instructions(), backend="sim", elfs=elfs, checks=checks
        )

    def warnings(self, symbols=True):
        """Also makes sure that the checks change nothing, and are silent when off."""
        plain, self.output = np.zeros((2, 16), np.int32)
        with self.runner(checks=False) as runner:
            assert not runner.run(plain).warnings
        with self.runner(symbols) as runner:
            warnings = runner.run(self.output).warnings
        assert np.array_equal(plain, self.output)
        return warnings

    def at(self, function, label="here"):
        return f"core (0, 2) in {function} at {self.labels[label]:#x}"
