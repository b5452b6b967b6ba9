"""The files that make a design, and those that come of running one. One module has each format.

`design` gathers a design's files into a `Design`, from its `containers`, its `streams` of commands
and its cores' `code`. `trace` has what trace units send, and `files` what all readers share.
"""
