"""On the PYTHONPATH of a program's child processes: importing it installs the stand-in instead."""

from aieplug.drivers.stand_in import install

install()
