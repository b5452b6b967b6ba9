"""What the run loop does only in a timed run: one that is profiled, or whose design is traced.

`watching` follows the cores and `traffic` the streams. `banks` turns a core's log of accesses into
stalls, unless `episodes` has met it before. `signals` leads states and events to the trace units,
whose packets `frames` encodes and `tracing` sends.
"""
