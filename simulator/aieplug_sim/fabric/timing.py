"""Cycles and buffer depths. docs/reference/array.md gives the source of each."""

# Stream switch ports, from AM020: latency in cycles, depth in words.
PORT_LATENCY = 2
PORT_DEPTH = 4
LOCAL_MASTER_LATENCY = 1
LOCAL_MASTER_DEPTH = 2
SWITCH_FIFO_DEPTH = 16
CASCADE_DEPTH = 4  # in 512-bit values

# Arbitration is round-robin, and a loser tries again in the next cycle (AM020).
DMA_LOSSES = 1  # to a core, before a channel has its turn at a bank

# Measured on a Phoenix NPU by the xdna-emu project.
DMA_DEPTH = 16
LOCK = 1  # that a core stalls for any request, even one that is granted at once
SHIM_READ_START = 747
SHIM_WRITE_START = 171
SHIM_TASK_INTERVAL = 2700
COMMAND = 100
BLOCK_WORD = 13

# Our choices, where nothing is published.
SHIM_DMA_DEPTH = DMA_DEPTH + 64  # one burst of the longest kind
DESCRIPTOR = 1  # silicon overlaps this with the previous transfer; a ring must still take time
HOST_LATENCY = 100_000  # how long the array runs on after loading, and after each run
FULL_QUEUE_PATIENCE = 10_000_000
QUANTUM = 4096  # bundles that a core may run ahead of the rest
