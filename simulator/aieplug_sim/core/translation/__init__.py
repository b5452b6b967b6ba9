"""Turns a program's bundles into host code.

`survey` reads the whole program once. `region` then follows it from an entry, one `block` after
another. A block feeds its bundles to the `pipeline`, which hands each instruction to its meaning
as an `operation`, and lands the results in the block's `frame`. What has yet to land when the
block ends is its `flight`.
"""
