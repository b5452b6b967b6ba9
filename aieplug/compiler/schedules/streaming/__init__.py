"""Runs any affine nest on one core, as a stream of steps.

layout    cuts the nest into steps, and their data into records
step      writes the kernel for one step
buffers   chooses the channels and buffers that fit the tile
program   what the core runs around the step
records   the host's copies into records and out of them, by `copying`
plan      puts these together
"""

from aieplug.compiler.schedules.streaming.plan import StreamingPlan

__all__ = ["StreamingPlan"]
