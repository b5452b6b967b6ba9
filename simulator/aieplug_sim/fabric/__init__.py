"""Everything between the cores: memories, locks, DMA, streams and the schedule."""
