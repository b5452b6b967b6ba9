"""Stage 3: overlaps the iterations of hardware loops, and gives those loops their registers.

`search` raises the II from what `floors` allows until `modulo` finds cycles and `rotation` finds
registers. It has the `body` evict values when registers are short, and tries the variant that
`delays` offers. `expansion` writes the result out as one instruction, which `installing` puts in
the loop's place.
"""
