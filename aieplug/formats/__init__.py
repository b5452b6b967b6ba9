"""The files that make a design, and those that come of running one. One module has each format.

`design` gathers a design's files into a `Design`, reading from the outside in:

    containers   xclbin, then pdi, then cdo; or control_elf, built or versal
    streams      instructions, which tells a transaction from a sequence; both lower to commands
    their use    buffers, programs, parameters, riallto, launch

Beside those:

    cores' ELFs  elf, object_file, symbols, source_lines, dwarf; over elf_tables and relocations
    traces       trace_setup, trace_events, trace_packets, trace_dump
    listings     listing, aiesimulator
    plumbing     binary, hex_text, metadata, limits, output
"""
