"""What the hardware is. Nothing here runs or builds a design.

- The array: `devices`, their memory-mapped `registers`, and what their `switches` can connect.
- An instruction set: a `table` lists each `form` with its `encoding` and its `hazards`. From it,
  `isa` decodes bytes to an `instruction`, and encodes them back.
- Text: the `disassembler`, and the `assembler`, which makes `objects`.
- The vector unit: the modes of its `multiplies`, their `shapes`, its `shuffles`, and its `peaks`.
"""
