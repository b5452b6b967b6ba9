"""Puts into words what has gone wrong.

`faults` does so for the engine's errors, and `checker` for what the cores' checks find. `hangs`
explains a run that cannot finish, from the graph of `waits`. `symbols` names their addresses.
"""
