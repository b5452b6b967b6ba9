"""Values that a loop accumulates, which can be kept by lane and folded at the end."""

from dataclasses import dataclass

from aieplug.compiler import ir
from aieplug.compiler.ir.folding import SWAPPED, FoldingBuilder
from aieplug.compiler.packetizer.analysis import Obstacle

_BY_COMPARISON = {"greatest": "ogt", "least": "olt"}  # `if x > best: best = x`, on floats
IDEMPOTENT = {"and", "or", "smin", "smax", "umin", "umax", *_BY_COMPARISON}
IDEMPOTENT |= {"minimum", "maximum", "minnum", "maxnum"}
_FLAG = "setting it to "  # a constant, which follows
_SPELLED_AS = {"sub": "add", "fsub": "fadd"}
_OPERATIONS = IDEMPOTENT | {"add", "mul", "xor", "fadd"}


@dataclass
class Reduction:
    phi: ir.Instruction
    operation: str

    @property
    def is_idempotent(self) -> bool:
        return self.operation in IDEMPOTENT or self.operation.startswith(_FLAG)

    def start(self, builder: FoldingBuilder, initial: ir.Value, lanes: int) -> ir.Value:
        if self.is_idempotent:
            return builder.splat(initial, lanes)
        identity = {"mul": 1, "fadd": 1 << initial.type.bits - 1}.get(self.operation, 0)
        return ir.Constant(initial.type.vector(lanes), identity)

    def finish(self, builder: FoldingBuilder, initial: ir.Value, partial: ir.Value) -> ir.Value:
        lanes = partial.type.lanes
        if self.operation.startswith(_FLAG):
            raised = ir.Constant(initial.type, int(self.operation.removeprefix(_FLAG)))
            found = builder.any(builder.compare("eq", partial, raised.bits))
            return builder.select(found, raised, initial)
        if partial.type.bits == 1:
            partial = builder.cast("zext", partial, ir.integer(max(8, 512 // lanes), lanes))
        while lanes > 1:
            lanes //= 2
            if partial.type.total_bits > 512:
                halves = [builder.window(partial, None, start, lanes) for start in (0, lanes)]
            else:
                halves = [partial, builder.window(partial, partial, lanes, partial.type.lanes)]
            partial = self._combine(builder, *halves)
        total = builder.cast("trunc", builder.extract(partial, 0), initial.type)
        if self.is_idempotent:
            return total
        return builder.apply(self.operation, total, initial)

    def _combine(self, builder: FoldingBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        if self.operation in _BY_COMPARISON:
            return builder.select(builder.compare(_BY_COMPARISON[self.operation], b, a), b, a)
        if self.operation == "fadd":
            return builder.binary("fadd", a, b, ["reassoc"])
        return builder.apply(self.operation, a, b)


def can_start_anew(operation: str, initial: ir.Value) -> bool:
    """Whether each part of a reduction may start from the initial value of the whole."""
    return operation in IDEMPOTENT or initial == ir.Constant(initial.type, operation == "mul")


def _operation_of(it: ir.Instruction, chain: set[ir.Value]) -> str | None:
    """How an instruction adds something to a partial result, if in any order would do."""
    name = it.intrinsic.removeprefix("llvm.") or it.op
    if sum(each in chain for each in it.operands) != 1:
        return None
    if it.op == "select" and it.type.is_int and it.type.bits > 1 and it.operands[0] not in chain:
        constants = [each for each in it.operands[1:] if isinstance(each, ir.Constant)]
        return f"{_FLAG}{constants[0].signed}" if constants else None
    if name in _SPELLED_AS and it.operands[0] in chain:
        name = _SPELLED_AS[name]
    if name == "fadd" and "reassoc" not in it.flags:
        return None
    return name if name in _OPERATIONS else None


def _extreme_of(it: ir.Instruction, chain: set[ir.Value]) -> str | None:
    """Which extreme a select keeps, if it is one that ignores NaNs."""
    match it.op, it.operands:
        case "select", [ir.Instruction(op="fcmp") as test, new, old] if new not in chain:
            relations = {
                (new, old): test.predicate[1:],
                (old, new): SWAPPED.get(test.predicate[1:]),
            }
            relation = relations.get((test.operands[0], test.operands[1])) or ""
            if test.predicate[0] == "o":
                return {"g": "greatest", "l": "least"}.get(relation[:1])
    return None


def partial_results(seeds: list[ir.Instruction], members: list[ir.Instruction]) -> set[ir.Value]:
    """The seeds, and every member that depends on one."""
    chain: set[ir.Value] = set(seeds)
    size = 0
    while size < len(chain):
        size = len(chain)
        chain.update(it for it in members if not chain.isdisjoint(it.operands))
    return chain


def operations_in(chain: set[ir.Value], members: list[ir.Instruction]) -> set[str]:
    """Those by which members add to partial results. Any other use of one is an obstacle."""
    operations = set()
    for it in members:
        if it not in chain or (it.op == "phi" and chain.issuperset(it.operands)):
            continue
        if it.op == "select" and [each in chain for each in it.operands] == [False, True, True]:
            continue
        if it.op == "fcmp" and all(
            _extreme_of(user, chain) for user in members if it in user.operands
        ):
            continue
        if operation := _extreme_of(it, chain) or _operation_of(it, chain):
            operations.add(operation)
        elif it.op == "fadd" or it.intrinsic == "llvm.fmuladd":
            reason = (
                "a floating-point sum would round differently in another order "
                "(`fast_math=True` allows that, or in C++ `#pragma clang fp reassociate(on)`)"
            )
            raise Obstacle(reason, it.line)
        else:
            raise Obstacle("it uses a value carried over from the iteration before", it.line)
    return operations


def find_reduction(phi: ir.Instruction, loop: ir.Loop) -> Reduction:
    members = [each for each in loop.instructions() if each is not phi]
    chain = partial_results([phi], members)
    operations = operations_in(chain, members)
    if len(operations) != 1 or phi.incoming(loop.latches[0]) not in chain:
        raise Obstacle("a value is carried from one iteration to the next", phi.line)
    return Reduction(phi, operations.pop())
