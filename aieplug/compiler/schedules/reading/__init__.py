"""Reads a Python kernel's loop nest from its syntax tree, or says which line is not affine.

`statements` walks the loops and branches, and `expressions` notes the accesses and the arithmetic
in them. Both ask `names` what is a constant or a sum of counters. `conditions` says where a test
holds.
"""

import copy
from collections.abc import Sequence
from typing import Any

from aieplug.compiler.frontends.arguments import checked_size, integers_in, shaped
from aieplug.compiler.frontends.python import PythonFrontEnd
from aieplug.compiler.schedules.nest import Nest
from aieplug.compiler.schedules.reading.names import Names
from aieplug.compiler.schedules.reading.statements import Statements
from aieplug.errors import UsageError


def read_nest(
    front_end: PythonFrontEnd, arguments: Sequence[Any], size: Any, fast_math: bool
) -> Nest:
    parameters = shaped(front_end.parameters, arguments)
    size = checked_size(size)
    if 0 in size or any(0 in each.shape for each in parameters):
        raise UsageError("there is nothing to schedule where an array or the size is empty")
    # The front end has the last word on what is a kernel, and checks its indices.
    kernel = front_end.translate(parameters, size, integers_in(arguments))
    has_floats = any(each.type.is_float for each in kernel.function.instructions())
    names = Names(front_end, arguments, kernel.size)
    reader = Statements(names, sums_commute=fast_math or not has_floats)
    body = reader.block(copy.deepcopy(names.definition).body, in_band=True)
    return Nest(
        kernel.name,
        {each.name: each for each in parameters},
        names.extents,
        tuple(reader.band),
        tuple(reader.accesses),
        tuple(reader.operations),
        tuple(body),
        names.scope,
        frozenset(front_end.python_scalars),
        fast_math,
        frozenset(names.fixed),
        kernel,
    )
