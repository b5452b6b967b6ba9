"""Ryzen AI NPUs, through pyxrt. `session` leads, and calls the others in this order:

binding     imports pyxrt and opens the device
flows       hands XRT the design, in the way that its files call for
memory      puts a run's arrays within the device's reach
unfinished  waits for the run, and keeps it alive if it is given up
"""
