"""Versal boards, through XRT's C API.

api        the library's functions, with their errors and time-outs
session    loads the xclbin, and owns the device's memory, handles and counters
graph      drives the array's graphs
pl_kernel  drives the kernels in programmable logic
transfer   lends an array to either
"""
