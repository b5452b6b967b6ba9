"""Profiles and traces.

`meters` turns the timing model on. `profiler` reads a run's `counts` into a profile, and `tracer`
sets up the trace units that a design starts, which `wires` joins to their events.
"""
