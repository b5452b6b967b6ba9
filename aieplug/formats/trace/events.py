"""The events that each kind of module can trace.

Numbers and names are facts from Xilinx/aie-rt (`xaie_events_aieml.h` and `xaie_events_aie2p.h`,
MIT), spelled as there because designs name them so. The notation is ours: names take consecutive
numbers, `N=` skips ahead to N, and braces multiply out with the last varying fastest.
"""

import re
from collections.abc import Mapping
from enum import Enum
from functools import cache
from itertools import product


class Module(Enum):
    """What holds a trace unit. The values are the packet types that designs give them."""

    CORE = 0
    MEMORY = 1  # of a compute tile
    SHIM = 2
    MEMORY_TILE = 3

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


_FIRST = "NONE TRUE GROUP_0 TIMER_SYNC TIMER_VALUE_REACHED"
_COMBINED = "COMBO_EVENT_{0..3} EDGE_DETECTION_EVENT_{0,1}"
_ECC = "ECC_ERROR_{SCRUB_CORRECTED,SCRUB_2BIT,1BIT,2BIT}"
_BROADCASTS = "GROUP_BROADCAST BROADCAST_{0..15} GROUP_USER_EVENT"
_PORTS = "GROUP_STREAM_SWITCH " + " ".join(
    f"PORT_{{IDLE,RUNNING,STALLED,TLAST}}_{port}" for port in range(8)
)
_DMA = " ".join(
    [
        "GROUP_DMA_ACTIVITY",
        *(
            "DMA_{S2MM,MM2S}_{0,1}_" + state
            for state in ("START_TASK", "FINISHED_BD", "FINISHED_TASK", "STALLED_LOCK")
        ),
        "DMA_S2MM_{0,1}_STREAM_STARVATION DMA_MM2S_{0,1}_STREAM_BACKPRESSURE",
        "DMA_S2MM_{0,1}_MEMORY_BACKPRESSURE DMA_MM2S_{0,1}_MEMORY_STARVATION",
    ]
)
_MEMORY_LOCKS = " ".join(
    f"LOCK_SEL{lock}_ACQ_{{EQ,GE}} LOCK_{lock}_REL LOCK_SEL{lock}_EQUAL_TO_VALUE"
    for lock in range(8)
)
_LOCK_STATES = "{ACQ_EQ,ACQ_GE,REL,EQUAL_TO_VALUE}"

_TABLES = {
    Module.CORE: f"""
        {_FIRST} PERF_CNT_{{0..3}} {_COMBINED} GROUP_PC_EVENT PC_{{0..3}} PC_RANGE_{{0_1,2_3}}
        GROUP_STALL {{MEMORY,STREAM,CASCADE,LOCK}}_STALL DEBUG_HALTED ACTIVE DISABLED
        ECC_{{ERROR,SCRUBBING}}_STALL GROUP_PROGRAM_FLOW
        INSTR_{{EVENT_0,EVENT_1,CALL,RETURN,VECTOR,LOAD,STORE}} INSTR_{{STREAM,CASCADE}}_{{GET,PUT}}
        INSTR_LOCK_{{ACQUIRE,RELEASE}}_REQ GROUP_ERRORS_{{0,1}} {{SRS,UPS}}_OVERFLOW FP_HUGE
        INT_FP_0 FP_INVALID FP_INF 55=PM_REG_ACCESS_FAILURE
        {{STREAM_PKT_PARITY,CONTROL_PKT,AXI_MM_SLAVE,INSTR_DECOMPRSN}}_ERROR
        DM_ADDRESS_OUT_OF_RANGE PM_{_ECC} PM_ADDRESS_OUT_OF_RANGE
        {{DM,LOCK}}_ACCESS_TO_UNAVAILABLE INSTR_{{WARNING,ERROR}} DECOMPRESSION_UNDERFLOW
        {{STREAM_SWITCH_PORT_PARITY,PROCESSOR_BUS}}_ERROR {_PORTS} {_BROADCASTS} USER_EVENT_{{0..3}}
    """,
    Module.MEMORY: f"""
        {_FIRST} PERF_CNT_{{0,1}} {_COMBINED} 15=GROUP_WATCHPOINT WATCHPOINT_{{0,1}} {_DMA}
        GROUP_LOCK {_MEMORY_LOCKS} GROUP_MEMORY_CONFLICT CONFLICT_DM_BANK_{{0..7}} 86=GROUP_ERRORS
        DM_{_ECC} DM_PARITY_ERROR_BANK_{{2..7}} DMA_{{S2MM,MM2S}}_{{0,1}}_ERROR LOCK_ERROR
        DMA_TASK_TOKEN_STALL 106={_BROADCASTS} USER_EVENT_{{0..3}}
    """,
    Module.SHIM: f"""
        {_FIRST} PERF_CNT_{{0,1}} {_COMBINED} {_DMA} GROUP_LOCK LOCK_{{0..5}}_{_LOCK_STATES}
        GROUP_ERRORS {{AXI_MM_SLAVE,CONTROL_PKT,STREAM_SWITCH_PARITY}}_ERROR
        AXI_MM_{{DECODE,SLAVE}}_NSU_ERROR AXI_MM_UNSUPPORTED_TRAFFIC
        AXI_MM_UNSECURE_ACCESS_IN_SECURE_MODE AXI_MM_BYTE_STROBE_ERROR DMA_{{S2MM,MM2S}}_ERROR
        LOCK_ERROR DMA_TASK_TOKEN_STALL {_PORTS} GROUP_BROADCAST_A BROADCAST_A_{{0..15}}
        USER_EVENT_{{0,1}}
    """,
    Module.MEMORY_TILE: f"""
        {_FIRST} PERF_CNT{{0..3}}_EVENT {_COMBINED} GROUP_WATCHPOINT WATCHPOINT_{{0..3}}
        {_DMA.replace("{0,1}", "SEL{0,1}")} GROUP_LOCK LOCK_SEL{{0..7}}_{_LOCK_STATES} {_PORTS}
        GROUP_MEMORY_CONFLICT CONFLICT_DM_BANK_{{0..15}} GROUP_ERRORS DM_{_ECC}
        {{DMA_S2MM,DMA_MM2S,STREAM_SWITCH_PARITY,STREAM_PKT,CONTROL_PKT,AXI_MM_SLAVE,LOCK}}_ERROR
        DMA_TASK_TOKEN_STALL {_BROADCASTS} USER_EVENT_{{0,1}}
    """,
}
_RENAMED = {"aie2p": {"DECOMPRESSION_UNDERFLOW": "SPARSITY_OVERFLOW"}}


@cache
def event_names(module: Module, isa: str) -> Mapping[int, str]:
    names: dict[int, str] = {}
    number = 0
    for entry in _TABLES[module].split():
        skip_to, _, pattern = entry.rpartition("=")
        number = int(skip_to or number)
        for name in map("".join, product(*map(_choices, re.split("[{}]", pattern)))):
            names[number] = _RENAMED.get(isa, {}).get(name, name)
            number += 1
    return names


def _choices(part: str) -> list[str]:
    low, dots, high = part.partition("..")
    return list(map(str, range(int(low), int(high) + 1))) if dots else part.split(",")
