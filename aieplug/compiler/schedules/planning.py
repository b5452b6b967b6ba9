"""Chooses how a schedule is carried out."""

from collections.abc import Sequence
from typing import Any

from aieplug.arch.devices import Device
from aieplug.compiler.schedules.applying import apply
from aieplug.compiler.schedules.matrix import matrix_plan
from aieplug.compiler.schedules.nest import Nest
from aieplug.compiler.schedules.plan import Plan
from aieplug.compiler.schedules.schedule import Schedule
from aieplug.compiler.schedules.streaming import StreamingPlan


def plan(nest: Nest, schedule: Schedule, arguments: Sequence[Any], device: Device) -> Plan:
    named = dict(zip(nest.parameters, arguments, strict=True))
    scheduled = apply(schedule, nest)
    return matrix_plan(nest, scheduled, named, device) or StreamingPlan(scheduled, named, device)
