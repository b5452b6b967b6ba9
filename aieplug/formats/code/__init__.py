"""Cores' programs, as `programs` finds them in a design, in `elf` and `object_file`, or as text.

`symbols`, `source_lines` and `dwarf` give their names and lines, over `elf_tables` and
`relocations`. `listing` and `aiesimulator` read the text that Vitis writes.
"""
