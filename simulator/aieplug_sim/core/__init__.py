"""A compute core: its machine code, translated into host code."""
