"""Real boards.

xrt            the backend: it asks `host` for a board, and opens an `npu` or a `versal` session
doctor, probe  find what keeps an NPU from working
stand_in       puts the simulator in pyxrt's place, so that all this runs without a board
"""
