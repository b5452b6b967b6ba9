"""The roofline: how fast a design could be, and what holds it back.

A `Roof` (roof.py) is the peaks of some cores. A `DesignPoint` (point.py) sets a design's work under
one; advice.py puts the outcome in words, and plotting.py and bars.py draw it, in the style of
pictures.py.
"""

from aieplug.profile.roofline.bars import bar_chart
from aieplug.profile.roofline.plotting import plot
from aieplug.profile.roofline.point import DesignPoint
from aieplug.profile.roofline.roof import Roof

__all__ = ["DesignPoint", "Roof", "bar_chart", "plot"]
