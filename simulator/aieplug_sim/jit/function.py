"""An LLVM function, written straight as text: several times quicker than llvmlite.ir."""

from collections.abc import Iterator
from contextlib import contextmanager


class Function:
    """Its text is a whole module: the function, and declarations of what it calls."""

    def __init__(self, signature: str = "") -> None:
        self.signature = signature
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.routines: dict[str, bytes] = {}  # the host objects of those it calls, by name
        self._allocations: list[str] = []
        self._computed: dict[str, str] = {}
        self._names = 0
        self.current_label = ""

    def name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def statement(self, text: str) -> None:
        self.lines.append(text)

    def assign(self, expression: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {expression}")
        return name

    def compute(self, expression: str) -> str:
        """As `assign`, for an expression with no effects: a repeat reuses the first result."""
        if expression not in self._computed:
            self._computed[expression] = self.assign(expression)
        return self._computed[expression]

    def label(self, name: str) -> None:
        self._computed.clear()
        self.current_label = name
        self.lines.append(f"{name}:")

    @contextmanager
    def rarely(self, condition: object) -> Iterator[None]:
        """What is generated inside runs only if the condition holds, and lies out of the way."""
        inside, after, computed = self.new_label(), self.new_label(), self._computed
        self.declarations.add('!0 = !{!"branch_weights", i32 1, i32 10000}')
        self.statement(f"br {condition}, label %{inside}, label %{after}, !prof !0")
        self._computed = {}
        self.label(inside)
        yield
        self.statement(f"br label %{after}")
        self.label(after)
        self._computed = computed

    def branch(self, condition: object, if_true: str, if_false: str) -> None:
        self.statement(f"br {condition}, label %{if_true}, label %{if_false}")

    def new_label(self) -> str:
        return self.name().removeprefix("%")

    def discard_from(self, line: int) -> None:
        del self.lines[line:]
        self._computed.clear()

    def allocate(self, size: int) -> str:
        name = self.name()
        self._allocations.append(f"{name} = alloca [{size} x i8], align 64")
        return name

    def __str__(self) -> str:
        # Left alone, LLVM spills vectors to an unaligned stack, where they straddle cache lines.
        head = f"define {self.signature} nounwind alignstack(64) {{"
        return "\n".join([*sorted(self.declarations), head, *self._allocations, *self.lines, "}"])
