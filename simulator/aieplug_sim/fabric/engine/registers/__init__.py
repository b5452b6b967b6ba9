"""What reading and writing a tile's registers does.

`maps` says which kind of register lies at an offset, and `access` acts on it, with `channels` for
the DMA's. The firmware and the cores call `access`, and so does `control`, for control packets.
"""
