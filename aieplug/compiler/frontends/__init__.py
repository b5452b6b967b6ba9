"""Python, C++ and OpenCL C kernels, each to an `ir.ScalarKernel`."""
