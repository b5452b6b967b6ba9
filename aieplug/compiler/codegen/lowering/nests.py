"""Makes one loop of a perfect nest, so that the pipeline fills once rather than for every row.

The counters become the quotient and the remainder of a single one. That is only done where they
serve nothing but addresses, which the two- and three-dimensional address generators then follow.
"""

from typing import NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.ir.editing import retarget
from aieplug.compiler.ir.flow import constant_turns

_MOST_TURNS = 256  # a longer inner loop loses little to its prologue
_MOST_WALKS = 4  # each takes up to two of the 8 sets of modifier registers
_ROWS = "nest.position"  # the counter of two collapsed loops, which may take in a third


class _Counter(NamedTuple):
    phi: ir.Instruction
    start: ir.Value
    following: ir.Instruction
    step: ir.Constant


def collapse_a_nest(function: ir.Function) -> bool:
    """Needs preheaders. Returns whether it found one."""
    function.remove_dead_code()
    return any(_collapse(function, loop) for loop in ir.natural_loops(function) if loop.children)


def _counters(loop: ir.Loop) -> list[_Counter] | None:
    counters = []
    for phi in loop.header.phis:
        match following := phi.incoming(loop.latches[0]):
            case ir.Instruction("add" | "ptradd", operands=[old, ir.Constant() as step]) if (
                old is phi and step.type == ir.I32
            ):
                counters.append(_Counter(phi, phi.incoming(loop.entries[0]), following, step))
            case _:
                return None
    return counters


def _is_perfect(outer: ir.Loop) -> bool:
    """Whether its one inner loop is a single block, with only pure, straight code around it."""
    inner = outer.children[0]
    around = [block for block in outer.blocks if block is not inner.header]
    latch = outer.blocks[-1]
    if len(inner.blocks) > 1 or outer.latches != [latch] or len(outer.exits) != 1:
        return False
    straight = all(len(block.successors) == 1 for block in around if block is not latch)
    work = (each for block in around for each in block.instructions[:-1])
    return straight and not any(each.has_effect or each.op in ("load", "call") for each in work)


def _collapse(function: ir.Function, outer: ir.Loop) -> bool:
    inner, blocks = outer.children[0], outer.blocks
    if not _is_perfect(outer):
        return False
    body, latch, turns = inner.header, blocks[-1], constant_turns(inner)
    rows, columns = _counters(outer), _counters(inner)
    if not turns or turns > _MOST_TURNS or rows is None or columns is None:
        return False
    homes, users = function.homes(), function.uses()
    inside = [each for block in blocks for each in block.instructions]
    if any(homes[user] not in blocks for each in inside for user in users[each]):
        return False
    tests = [block.terminator.operands[0] for block in (body, latch)]
    if not _only_addresses(rows, columns, users, tests):
        return False
    build = ir.Builder(outer.entries[0], body.terminator.line)
    entering = build.block.instructions.pop()
    count = _turns(build, outer, rows, homes)
    total: ir.Value | None = count and build.binary("mul", count, turns)
    if isinstance(count, ir.Constant):
        total = ir.Constant(ir.I32, count.bits * turns)
    build.block.instructions.append(entering)
    if total is None:
        return False

    preheader, old = build.block, [x for x in inside if x.op not in ("phi", "br")]
    build.block, body.instructions, entering.blocks = body, [], [body]
    position = build.phi(ir.I32, (ir.Constant(ir.I32, 0), preheader))
    position.name = _ROWS if all(each.phi.name != _ROWS for each in columns) else ""
    row, column = (build.binary(op, position, turns) for op in ("udiv", "urem"))
    # An inner counter's start may depend on the row, so all of the nest's code comes after these.
    replacements: dict[ir.Value, ir.Value] = {x.phi: _at(build, x, row) for x in rows}
    body.instructions += [each for each in old if blocks.index(homes[each]) < blocks.index(body)]
    replacements |= {x.phi: _at(build, x, column) for x in columns}
    body.instructions += [each for each in old if homes[each] is body]
    following = build.binary("add", position, 1, ["nsw", "nuw"])
    position.add_incoming(following, body)
    [(_, after)] = outer.exits
    build.branch(build.compare("ne", following, total), body, after)
    retarget(after.phis, latch, body)
    function.blocks = [each for each in function.blocks if each is body or each not in blocks]
    function.replace(replacements)
    return True


def _at(build: ir.Builder, counter: _Counter, turn: ir.Value) -> ir.Value:
    distance = build.binary("mul", turn, counter.step)
    return build.emit(counter.following.op, counter.phi.type, counter.start, distance)


def _only_addresses(
    rows: list[_Counter],
    columns: list[_Counter],
    users: dict[ir.Value, list[ir.Instruction]],
    tests: list[ir.Value],
) -> bool:
    """Whether the counters are used only in sums that are addresses, and few enough of those."""
    counters = {each.phi for each in (*rows, *columns)}
    derived, pending = set[ir.Value](counters), list(counters)
    digits = {each.phi for each in columns if each.phi.name == _ROWS}
    accesses = []
    while pending:
        value = pending.pop()
        for user in users[value]:
            # A quotient and a remainder are those of a nest that is already collapsed.
            scaling = user.op in ("mul", "shl") or (user.op in ("udiv", "urem") and value in digits)
            scaled = scaling and isinstance(user.operands[1], ir.Constant)
            summed = user.op in ("add", "sub", "ptradd") or "disjoint" in user.flags
            if user.op == "load" or (user.op == "store" and user.operands[0] is not value):
                accesses.append(user)
            elif user not in derived and user not in tests:
                if user.type.lanes or not (summed or scaled):
                    return False
                derived.add(user)
                pending.append(user)
    return len({(root_of(each.operands[-1]), each.op) for each in accesses}) <= _MOST_WALKS


def root_of(pointer: ir.Value) -> ir.Value:
    while isinstance(pointer, ir.Instruction) and pointer.op == "ptradd":
        pointer = pointer.operands[0]
    return pointer


def _turns(
    build: ir.Builder,
    loop: ir.Loop,
    counters: list[_Counter],
    homes: dict[ir.Instruction, ir.Block],
) -> ir.Value | None:
    if known := constant_turns(loop):
        return ir.Constant(ir.I32, known)
    branch = loop.latches[0].terminator
    test = branch.operands[0]
    if not isinstance(test, ir.Instruction) or test.op != "icmp":
        return None
    tested, bound = test.operands
    counter = next((each for each in counters if each.following is tested), None)
    if not counter or counter.step.bits != 1 or bound.type != ir.I32:
        return None
    if isinstance(bound, ir.Instruction) and homes[bound] in loop.blocks:
        return None
    match test.predicate, branch.blocks[0] is loop.header:
        case ("ne", True) | ("eq", False):
            return build.binary("sub", bound, counter.start)
        case (("slt" | "ult") as predicate, True):
            runs = build.compare(predicate, counter.start, bound)
            return build.select(runs, build.binary("sub", bound, counter.start), 1)
    return None
