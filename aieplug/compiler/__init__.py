"""The kernel compiler: scalar Python, C++ or OpenCL C in, vector microcode out."""
