"""LLVM modules and functions, written straight as text: several times quicker than llvmlite.ir."""

from collections.abc import Hashable

from .types import Type


class Module:
    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.declarations: set[str] = set()
        self.outlined: dict[Hashable, tuple[str, Type | list[Type]]] = {}

    def __str__(self) -> str:
        return "\n".join([*sorted(self.declarations), *map(str, self.functions)])


class Function:
    def __init__(self, module: Module, signature: str = "") -> None:
        self.module = module
        self.signature = signature
        self.lines: list[str] = []
        self._allocations: list[str] = []
        self._computed: dict[str, str] = {}
        self._names = 0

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
        self.lines.append(f"{name}:")

    def discard_from(self, line: int) -> None:
        del self.lines[line:]
        self._computed.clear()

    def allocate(self, size: int) -> str:
        name = self.name()
        self._allocations.append(f"{name} = alloca [{size} x i8], align 64")
        return name

    def __str__(self) -> str:
        body = "\n".join([*self._allocations, *self.lines])
        return f"define {self.signature} nounwind {{\n{body}\n}}"
