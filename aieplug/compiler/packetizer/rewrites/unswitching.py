"""Takes branches that always go one way out of a loop, so that it can be pipelined."""

from aieplug.compiler import ir
from aieplug.compiler.ir import editing
from aieplug.compiler.ir.folding import FALSE, TRUE

_MOST_VERSIONS = 4
_MOST_COPIED = 160  # instructions, in all versions of a loop


def unswitch(function: ir.Function, name: str) -> list[str]:
    """Returns the names of the loop's versions."""
    names = [name]
    for each in names:
        while len(names) < _MOST_VERSIONS and (loop := editing.loop_named(function, each)):
            members = loop.instructions()
            if len(loop.exits) > 1 or len(members) * (len(names) + 1) > _MOST_COPIED:
                break
            tests = (it.operands[0] for it in members if it.op == "br" and it.operands)
            condition = next((test for test in tests if test not in members), None)
            if not condition:
                break
            header, copies = editing.copy_loop(function, loop, condition)
            for it in members:
                for version, truth in ((copies[it], FALSE), (it, TRUE)):
                    assert isinstance(version, ir.Instruction)
                    version.operands = [truth if v is condition else v for v in version.operands]
            names.append(header.name)
            editing.tidy(function)
    return [each for each in names if editing.loop_named(function, each)]
