"""Loads and stores: plain `access`, table `lookup`, `compressed` streams and AIE2P's `fifo`."""

from . import access, compressed, fifo, lookup  # noqa: F401
