"""LLVM's text, through which all IR comes from clang and goes to and from LLVM.

`printer` writes it. `reader` reads it, with `tokens` for one line and `metadata` for source lines.
"""
