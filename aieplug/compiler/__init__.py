"""The kernel compiler: scalar Python, C++ or OpenCL C in, vector microcode out.

`frontends` make `ir` of a kernel, `packetizer` turns its loops into vector loops, and `codegen`
makes machine code, which calls `runtime` for what a core cannot do. `building` runs these in order.
`schedules` rearranges a Python kernel's loops and data before any of them.
"""
