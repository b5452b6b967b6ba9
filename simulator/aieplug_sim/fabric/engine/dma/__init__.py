"""A DMA channel at work.

`records` holds what it works from. `channels` takes each task through its `descriptors`, and
`patterns` walks their addresses. `compression` packs the words if asked, and `shadows` keeps the
checks informed.
"""
