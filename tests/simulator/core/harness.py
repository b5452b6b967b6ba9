"""Runs assembly on a bare core, with its own memory and no fabric."""

import ctypes

import numpy as np

from aieplug.arch.assembler import assemble
from aieplug.arch.isa import load_isa
from aieplug_sim.core.core import Core
from aieplug_sim.core.state import Service, Stop

BASE = 0x70000  # the core's own data memory
DRAIN = "nop\n" * 12  # enough for any result to land


class Machine:
    """Set registers and memory, `run`, and look at them. A program may be run again."""

    def __init__(self, program, isa="aie2"):
        if isinstance(program, str):
            program = assemble(f"{program}\n{DRAIN}done\n", load_isa(isa)).code
        self.core = Core(isa, 1, 2)
        self.core.load_program(program)
        self.memory = np.zeros(1 << 16, np.uint8)
        self.core.map_page(3, self.memory.ctypes.data)
        self.requests = []

    def __getitem__(self, register):
        return self.core.read_register(register)

    def __setitem__(self, register, value):
        """Takes a number, or an array of the register's size."""
        if isinstance(value, np.ndarray):
            value = int.from_bytes(value.tobytes(), "little")
        self.core.write_register(register, int(value))

    def vector(self, register, dtype):
        size = load_isa(self.core.isa_name).registers[register].bits // 8
        return np.frombuffer(self[register].to_bytes(size, "little"), dtype)

    def put(self, address, array):
        data = np.frombuffer(array.tobytes(), np.uint8)
        self.memory[address - BASE : address - BASE + data.size] = data

    def get(self, address, dtype, count):
        return np.frombuffer(self.memory, dtype, count, address - BASE).copy()

    def run(self, serve=None, limit=10_000_000, **registers):
        """Run from address 0 to `done`. `serve` may fill in the reply to each request."""
        for register, value in registers.items():
            self[register] = value
        state = self.core.state
        state.pc, state.limit = 0, state.bundles + limit
        enter = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(state.run)
        while (stop := enter(ctypes.addressof(state))) != Stop.BUDGET:
            if stop == Stop.UNTRANSLATED:
                self.core.translate()
                continue
            for request in state.requests[: state.request_count]:
                if request.service == Service.DONE:
                    return self
                self.requests.append((Service(request.service), request.first, request.second))
                if serve:
                    serve(request)
        raise TimeoutError(f"still running at {state.pc:#x}")


def run(program, isa="aie2", **registers):
    return Machine(program, isa).run(**registers)
