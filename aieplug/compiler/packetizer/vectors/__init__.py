"""Builds the vector code of one loop, from its plan.

`loop` lays out the main loop and its edges, with `interior` and `alignment` to say where they meet.
`body` walks one iteration, and hands its branches to `masks`, its arithmetic to `lanes` and its
accesses to `loads_and_stores`, which `interleaving` helps. Afterwards `load_reuse` spares loads,
and `array_margins` gives local arrays the room that whole vectors need.
"""
