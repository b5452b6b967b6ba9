"""Stage 5: gives every instruction its cycle, and writes the bundles out.

dependences  how far apart instructions must be; pipelining uses it too
timeline     code whose cycles are settled, and the slots and ports that it claims
layout       orders the blocks, and cuts the code at loops, jumps and labels
regions      schedules each straight piece between those
assembly     the text, with bundles widened to align what must be
"""
