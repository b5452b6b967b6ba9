"""What all stages share.

target    an instruction set's register files, and what each form costs
code      the machine IR: variables, instructions, blocks and functions
words     numbers as a register holds them
aliasing  which memory accesses may meet
moves     the few instructions that every stage makes
"""
