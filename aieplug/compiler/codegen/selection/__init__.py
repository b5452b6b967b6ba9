"""Stage 2: chooses the machine's instructions for an IR function.

`walk` goes through the blocks, and hands each instruction to `scalar`, to `calls` or to `vector`.
They write through one object, each of whose layers has a file:

emitter     shares and hoists instructions, in the forms that `fitting` finds
arithmetic  folds what is known about words; `wide` strings words together
values      knows where each IR value is
selector    loads and stores, at addresses that `addresses` takes apart

`induction` follows counters round a loop. After the walk, `streams` makes a loop's accesses step
their own pointers, and `modes` writes the control registers.
"""
