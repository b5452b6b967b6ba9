"""Decodes the event trace that a board or the simulator writes.

setup.py      what the design says it traces
decoder.py    sorts packets by sender, and ties each sender to a unit of that setup
frames.py     turns one unit's words into events in time
diagnosis.py  says why a trace or a unit has nothing in it
"""

from aieplug.profile.trace.decoder import Trace, UnitTrace, decode_trace
from aieplug.profile.trace.setup import Setup

__all__ = ["Setup", "Trace", "UnitTrace", "decode_trace"]
