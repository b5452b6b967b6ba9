"""Our images beside those that mlir-aie made for the same graphs, which have run on silicon.

Each tool chooses its own addresses, lock, descriptor and lane numbers. All else must agree.
"""

import re
from collections import defaultdict
from itertools import groupby
from xml.etree.ElementTree import canonicalize

import numpy as np
import pytest

from aieplug.arch import registers
from aieplug.arch.registers import SHIM, TASK, split_address
from aieplug.design import Graph, Pattern, loop
from aieplug.design.image import registers_of
from aieplug.formats.containers.cdo import write_cdo
from aieplug.formats.containers.pdi import write_pdi
from aieplug.formats.containers.xclbin import SectionKind, read_sections, write_xclbin
from aieplug.formats.design import load_design
from aieplug.formats.files.binary import to_words
from aieplug.formats.streams.commands import BlockWrite, MaskWrite, PatchAddress, WaitTokens, Write
from aieplug.formats.trace.setup import trace_units


def passing(graph, inputs, outputs, turns):
    def body(ends):
        for _ in loop(turns):
            for end in ends:
                end.acquire()
                end.release()

    graph.worker(body, [x.consumer() for x in inputs] + [x.producer() for x in outputs])


def add_bf16():
    graph = Graph("npu1")
    a, b, total = (graph.fifo(1024, np.uint16) for _ in range(3))
    passing(graph, [a, b], [total], 4)
    for move, fifo in [(graph.fill, a), (graph.fill, b), (graph.drain, total)]:
        move(fifo, graph.argument(4096, np.uint16))
    return graph


def add_blockwrite():
    graph = Graph("npu2")
    source, _, result = (graph.argument(64, np.int32) for _ in range(3))
    inward, outward = graph.fifo(8, np.int32), graph.fifo(8, np.int32)
    passing(graph, [inward], [outward], 8)
    graph.fill(inward, source)
    graph.drain(outward, result)
    return graph


def reciprocal_f32():
    graph = Graph("npu2")
    source, result = (graph.argument(1 << 16, np.float32) for _ in range(2))
    fifos = [[graph.fifo(1024, np.float32) for _ in range(2)] for _ in range(2)]
    for inward, outward in fifos:
        passing(graph, [inward], [outward], 32)
    for side, (move, array) in enumerate([(graph.fill, source), (graph.drain, result)]):
        for core in range(2):
            move(fifos[core][side], array, Pattern((32, 2, 512), (2048, 512, 1), 1024 * core))
    return graph


def matmul_i8_traced():
    """Its rings and its trace. The host's part is shorter here."""
    graph = Graph("npu1")
    a, b, c = (graph.fifo(words, np.int32) for words in (0x780, 0xB40, 0xC00))
    inputs = [
        a.forward(read=Pattern((16, 15, 4, 2), (120, 2, 30, 1))),
        b.forward(read=Pattern((15, 12, 8, 2), (192, 2, 24, 1))),
    ]
    passing(graph, inputs, [c], 1)
    tiles = c.forward(read=Pattern((16, 4, 12, 4), (192, 4, 16, 1)))
    for move, fifo in [(graph.fill, a), (graph.fill, b), (graph.drain, tiles)]:
        move(fifo, graph.argument(fifo.size, np.int32))
    graph.trace()
    return graph


LIKE = {
    "npu1/add_bf16": add_bf16,
    "npu2/add_blockwrite": add_blockwrite,
    "npu2/reciprocal_f32": reciprocal_f32,
    "npu1/matmul_i8_traced": matmul_i8_traced,
}
UNTRACED = list(LIKE)[:3]


@pytest.fixture
def both(corpus, case):
    folder = corpus(case)
    theirs = load_design(folder / "design.xclbin", next(folder.glob("insts.*")))
    return load_design(LIKE[case]().build()), theirs


def effective(commands):
    """mlir-aie follows each task with a write of no bits, and sets shim locks that nothing uses."""
    for command in commands:
        column, row, offset = split_address(command.address)
        if getattr(command, "mask", 1) and not (row == 0 and offset in SHIM.locks):
            yield (column, row), offset, command


def role(tile, offset):
    kind = registers_of(tile)
    if offset < kind.memory_bytes or offset in registers.PROGRAM_MEMORY:
        return "memory"
    roles = {
        "core": [registers.CORE_CONTROL_OFFSET],
        "channel": kind.channel_controls,
        "task": [each + 4 for each in kind.channel_controls],
        "lock": kind.locks,
        "descriptor": kind.descriptors,
        "switch": range(kind.switch, kind.switch + 0x800),
        "multiplexer": [registers.SHIM_MUX_OFFSET, registers.SHIM_DEMUX_OFFSET],
    }
    return next((name for name, offsets in roles.items() if offset in offsets), hex(offset))


def with_role(design, *roles):
    return [x for tile, at, x in effective(design.configuration) if role(tile, at) in roles]


def final_words(design):
    words = defaultdict(int)
    for tile, offset, command in effective(design.configuration):
        if not isinstance(command, MaskWrite):
            values = [command.value] if isinstance(command, Write) else to_words(command.data)
            words.update({(tile, offset + 4 * n): value for n, value in enumerate(values)})
    return words


def rings(design):
    """Each channel's loop of descriptors, with what its locks hold in place of their numbers."""
    words, found = final_words(design), []
    for tile, offset in [place for place in words if role(*place) == "task"]:
        kind, chain = registers_of(tile), {}
        task = TASK.unpack(words[tile, offset])
        number = task.pop("descriptor")
        while number not in chain:
            at = kind.descriptors[number]
            values = (words[tile, at + 4 * n] for n in range(kind.descriptor.words))
            fields = chain[number] = kind.descriptor.unpack(*values)
            number = fields.pop("next")
            fields["address"] = (fields["address"] - kind.own_address) * 4 // kind.memory_bytes
            for lock in ("acquire_lock", "release_lock"):
                fields[lock] = words[tile, kind.locks[fields[lock] - kind.own_lock]]
        sends = kind.channel_controls.index(offset - 4) >= kind.channels
        found.append((tile, sends, task, list(chain.values())))
    return sorted(found, key=repr)


def circuits(design):
    """The two ends of each, followed backwards from a DMA through enabled ports."""
    words, found = final_words(design), []
    facing = {"north": ("south", 0, 1), "south": ("north", 0, -1)}
    facing |= {"east": ("west", 1, 0), "west": ("east", -1, 0)}
    for end in sorted({tile for tile, _ in words}):
        ports = registers.SHIM_S2MM_MASTERS if end[1] == 0 else registers_of(end).masters
        for master in [each for each in ports if end[1] == 0 or each.startswith("dma")]:
            tile = end
            while (word := words[tile, registers_of(tile).master(master)]) >> 30 == 2:
                slave = registers_of(tile).slaves[word & 0x7F]
                assert words[tile, registers_of(tile).slave(slave)] == 1 << 31
                if slave.startswith("dma") or (tile[1] == 0 and slave.startswith("south")):
                    found.append((tile, end))
                    break
                side, east, north = facing[slave[:-1]]
                tile, master = (tile[0] + east, tile[1] + north), side + slave[-1]
    return sorted(found)


@pytest.mark.parametrize("case", LIKE)
def test_the_steps_of_loading_come_in_the_same_order(both):
    ours, theirs = (
        [name for name, _ in groupby(role(*each[:2]) for each in effective(design.configuration))]
        for design in both
    )
    assert ours == theirs


@pytest.mark.parametrize("case", LIKE)
def test_resets_enables_multiplexers_and_token_routes_are_the_same(both):
    ours, theirs = both
    assert with_role(ours, "core", "channel") == with_role(theirs, "core", "channel")
    cleared = 16 * len(theirs.programs())
    assert with_role(ours, "lock")[:cleared] == with_role(theirs, "lock")[:cleared]
    assert set(with_role(ours, "multiplexer")) == set(with_role(theirs, "multiplexer"))
    tokens = SHIM.master("south0"), SHIM.slave("control0"), SHIM.slot("control0", 0)
    a, b = ([x for x in with_role(each, "switch") if x.address in tokens] for each in both)
    assert a == b
    assert len(a) == 3


@pytest.mark.parametrize("case", LIKE)
def test_rings_and_circuits_are_the_same(both):
    ours, theirs = both
    assert rings(ours) == rings(theirs) != []
    assert circuits(ours) == circuits(theirs) != []


def tasks(design):
    """What each task does, and the tokens that it can send and the stream then waits for."""
    found, controllers = [], {}
    commands = design.instructions.commands
    for command in commands:
        if isinstance(command, BlockWrite) and command.address in SHIM.descriptors:
            fields = SHIM.descriptor.unpack(*to_words(command.data))
        elif isinstance(command, PatchAddress):
            fields |= {"buffer": command.buffer, "address": command.offset}
        elif isinstance(command, MaskWrite):
            controllers[command.address + 4] = command.value
        elif isinstance(command, Write) and command.address - 4 in SHIM.channel_controls:
            task, index = TASK.unpack(command.value), (command.address & 0x1F) // 8
            if index < SHIM.channels:  # we wait for inputs too, where mlir-aie need not
                assert WaitTokens(0, 0, False, index) in commands
                fields |= {"token": task["token"], "controller": controllers[command.address]}
            found.append((index, task["repeats"], fields))
    return found


def visited(fields):
    """The same words may be described by different dimensions."""
    inner, middle = (fields.pop(f"wrap{n}") or fields["length"] for n in range(2))
    steps = [fields.pop(f"step{n}") for n in range(3)]
    index = np.arange(fields["length"])
    return np.dot(steps, [index % inner, index // inner % middle, index // inner // middle])


@pytest.mark.parametrize("case", UNTRACED)
def test_the_streams_start_the_same_tasks(both):
    for ours, theirs in zip(*map(tasks, both), strict=True):
        np.testing.assert_array_equal(visited(ours[2]), visited(theirs[2]))
        assert ours == theirs
    ours, theirs = (to_words(design.instructions.data[:8]) for design in both)
    assert ours[0] == theirs[0]
    assert ours[1] >> 8 == theirs[1] >> 8  # the low byte is the partition's width


@pytest.mark.parametrize("case", ["npu1/matmul_i8_traced"])
def test_the_trace_starts_and_travels_alike(both):
    ours, theirs = (
        trace_units([*each.configuration, *each.instructions.commands], each.device)[0]
        for each in both
    )
    for name in ("tile", "module", "mode", "start_event", "packet_id", "packet_type", "routed"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.ports[:2] == ("to dma0", "from dma0")
    timer_and_broadcast = 0x234000, 0x3404C, 0x34008
    ours, theirs = (
        [x for x in each.instructions.commands if getattr(x, "address", 0) in timer_and_broadcast]
        for each in both
    )
    assert ours[:3] == theirs
    ours, theirs = (
        sorted(
            (tile, x) for (tile, _), x in final_words(each).items() if x in (0xC0000008, 0x11F0100)
        )
        for each in both
    )
    assert ours == theirs != []


@pytest.mark.parametrize("case", LIKE)
def test_the_containers_are_the_same_but_for_their_identity(both):
    _, theirs = both
    pdi = write_pdi(write_cdo(theirs.configuration))
    # Their CDO also has no-ops that align its blocks, so the lengths and two checksums differ.
    varying = {52, 53, 54, 83, 87, 88}
    headers = [to_words(each[: 4 * 89]) for each in (pdi, theirs.pdi)]
    assert {n for n in range(89) if headers[0][n] != headers[1][n]} <= varying

    data = theirs.xclbin.data
    ours = write_xclbin(theirs.pdi, columns=theirs.columns, start_columns=theirs.start_columns)
    # The rest of the header is an ID, a length, a time, the writer's version and a UUID.
    for fixed in (slice(0, 296), slice(320, 328), slice(332, 416), slice(432, 456)):
        assert ours[fixed] == data[fixed]
    a, b = (
        {kind: each[at : at + size] for kind, (at, size) in read_sections(each)[1].items()}
        for each in (ours, data)
    )
    assert list(a) == list(b)
    for sections in (a, b):
        xml = sections[SectionKind.EMBEDDED_METADATA].decode()
        xml = re.sub(r"0x\w+", lambda number: str(int(number[0], 16)), xml)
        sections[SectionKind.EMBEDDED_METADATA] = canonicalize(xml, strip_text=True)
        partition = sections[SectionKind.AIE_PARTITION]
        uuid = to_words(partition[124:128])[0]
        sections[SectionKind.AIE_PARTITION] = partition[:uuid] + partition[uuid + 16 :]
    assert a == b
