"""The parts of a loaded design, each made when first used.

A `partition` holds the memory and the engine's state. Each `tile` has the registers that
`directory` lists, and may have a `core_unit`. `events` spread between tiles. `fields` unpacks
registers, and `names` is how messages speak of all these.
"""
