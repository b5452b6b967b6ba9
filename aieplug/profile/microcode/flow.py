"""Where control can go from each bundle. Bundles are numbered by their place in `Code.lines`.

Hardware loops and some branches take their addresses from registers, so constants are followed
through moves and the stack as the edges are found.
"""

import heapq
import re
from collections.abc import Iterator

from aieplug.profile.microcode.code import Code, Operation

DELAY_SLOTS = 5  # after every branch, in every generation

_JUMPS = ("j", "ret")
_CONDITIONAL = ("jz", "jnz", "jnzd", "beqz", "bnez", "bdec")
_MOVES = re.compile(r"mov(a|x|xm|s)?(\.[us]\d+)?")
_LITERAL = re.compile(r"#(-?\d{1,10})")
_RESULT_REGISTERS = ("r0", "r1", "p0")

_Constants = dict[str, int]  # by register, or by operand for a place on the stack


def is_branch(operation: Operation) -> bool:
    return operation.name in _JUMPS or operation.name in _CONDITIONAL or operation.is_call


class Flow:
    """An edge leaves a branch's last delay slot, since that is when the branch is taken."""

    def __init__(self, code: Code) -> None:
        self.lines = code.lines
        self.successors: list[set[int]] = [set() for _ in code.lines]
        self.hardware_loops: dict[int, int] = {}  # the first bundle, by the last
        self.targets: dict[int, int | None] = {}  # by branch; None where it is not known
        self._index = {line.address: index for index, line in enumerate(code.lines)}
        self._branches = {
            index: operation
            for index, line in enumerate(code.lines)
            for operation in line.operations
            if is_branch(operation)
        }
        self._before: dict[int, _Constants] = {}
        self._after: dict[int, _Constants] = {}
        self._pending: list[int] = []
        self._named = {self._index[address] for address in code.functions if address in self._index}
        self._called: set[int] = set()
        self.entries: set[int] = set()  # of functions
        self.roots: list[int] = []  # entries, and code that no known edge reaches
        for index in self._named:
            self._add_root(index, is_entry=True)
        self._settle()
        self._reach_the_rest()

    def trip_count(self, before: list[int]) -> int | None:
        """The count with which a hardware loop is entered from the bundles `before` it."""
        counts = {self._after[index].get("lc") for index in before}
        count = counts.pop() if len(counts) == 1 else None
        return count if count and count > 0 else None

    def unknown_branches(self, start: int, end: int) -> Iterator[int]:
        """Those that go through a register whose value was not found."""
        return (
            index
            for index in range(start, end)
            if (branch := self._branches.get(index))
            and self.targets.get(index) is None
            and not (branch.is_call or branch.name == "ret")
            and not "".join(branch.operands[-1:]).startswith("#")
        )

    def _reach_the_rest(self) -> None:
        entry = 0
        for index, line in enumerate(self.lines):
            if index in self.entries:
                entry = index
            if index not in self._before and (line.operations or not index):
                # With no symbols, it is a function that nobody calls, unless a jump table is near.
                has_table = next(self.unknown_branches(entry, index), None) is not None
                is_entry = not index or not (self._named or has_table)
                self._add_root(index, is_entry)
                entry = index if is_entry else entry
                self._settle()

    def _add_root(self, index: int, is_entry: bool) -> None:
        if index not in self.entries:
            self.roots.append(index)
            self._arrive(index, {})
        if is_entry:
            self.entries.add(index)

    def _arrive(self, index: int, constants: _Constants) -> None:
        known = self._before.get(index)
        if known is None or not known.items() <= constants.items():
            self._before[index] = (
                constants if known is None else dict(known.items() & constants.items())
            )
            heapq.heappush(self._pending, index)

    def _settle(self) -> None:
        while self._pending:
            index = heapq.heappop(self._pending)
            if not self._pending or self._pending[0] != index:
                self._step(index)

    def _is_tail_call(self, index: int, target: int) -> bool:
        """A jump to the start of the function that it is in makes a loop."""
        if target not in self._named:
            return False
        return target > index or not self._named.isdisjoint(range(target + 1, index + 1))

    def _leaves(self, index: int, target: int) -> bool:
        """With no symbols, a tail call shows by jumping back over a called function's entry."""
        return not self._named and not self._called.isdisjoint(range(target + 1, index + 1))

    def _step(self, index: int) -> None:
        before = self._before[index]
        after = _execute(self.lines[index].operations, before)
        if branch := self._branches.get(index):
            address = _value("".join(branch.operands[-1:]), before)
            self.targets[index] = None if address is None else self._index.get(address)
            if index + DELAY_SLOTS in self._before:
                heapq.heappush(self._pending, index + DELAY_SLOTS)

        following = self.successors[index]
        taken = self._branches.get(index - DELAY_SLOTS)
        target = self.targets.get(index - DELAY_SLOTS)
        if taken and taken.is_call:
            after = {name: after[name] for name in after if name not in _RESULT_REGISTERS}
            if target is not None:
                self._called.add(target)
                self._add_root(target, is_entry=True)
        elif taken and taken.name == "j" and target is not None and self._leaves(index, target):
            self._add_root(target, is_entry=True)
        elif taken and target is not None and not self._is_tail_call(index, target):
            following.add(target)
        line = self.lines[index]
        following_line = self._index.get(line.address + line.size)
        falls_through = not (taken and taken.name in _JUMPS) and following_line not in self._named
        if falls_through and following_line is not None:
            following.add(following_line)

        first = self._index.get(before.get("ls", -1))
        if before.get("le") == line.address and first is not None and first <= index:
            self.hardware_loops[index] = first
            following.add(first)
        self._after[index] = after
        for successor in following:
            self._arrive(successor, after)


def _execute(operations: tuple[Operation, ...], before: _Constants) -> _Constants:
    after = dict(before) if operations else before
    for operation in operations:
        for register in operation.writes:
            after.pop(register, None)
        if "sp" in operation.writes:
            after = {name: value for name, value in after.items() if not name.startswith("[")}
        if place := operation.stack_place:
            source, destination = place, operation.operands[0]
            if operation.is_store:
                source, destination = destination, source
            after.pop(destination, None)
            if source in before:
                after[destination] = before[source]
        elif _MOVES.fullmatch(operation.mnemonic) or operation.mnemonic in ("add", "add.nc"):
            values = [_value(operand, before) for operand in operation.operands[1:]]
            if values and None not in values:
                after[operation.operands[0]] = sum(filter(None, values))
    return after


def _value(operand: str, constants: _Constants) -> int | None:
    literal = _LITERAL.fullmatch(operand)
    return int(literal[1]) if literal else constants.get(operand)
