"""The roofline: how fast a design could be, and what holds it back."""

from aieplug.profile.roofline.pictures import bar_chart, plot
from aieplug.profile.roofline.point import DesignPoint
from aieplug.profile.roofline.roof import Roof

__all__ = ["DesignPoint", "Roof", "bar_chart", "plot"]
