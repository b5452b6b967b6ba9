"""Probes that look for a kernel's likely mistakes. They change nothing that it computes."""

from .calls import CallCheck, StackCheck
from .modes import ModeCheck
from .values import ValueCheck

CHECKS = (ValueCheck, CallCheck, StackCheck, ModeCheck)
