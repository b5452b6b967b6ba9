"""A DMA channel at work.

`channels` takes each task through its `descriptors`, and `patterns` walks their addresses.
`compression` packs the words if asked, and `shadows` keeps the checks informed.
"""
