"""Kernels from source: `aieplug.kernel` and `aieplug.cpp_kernel`.

`python` and `cpp` each put a front end under `compiled`, which builds for a call's shapes and hands
the object code to `aieplug.single_kernel`. `in_graph` hands it to a worker of a graph instead.
`magic` brings `cpp` to Jupyter.
"""
