"""Translation options. A run pays only for those that it asks for."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from aieplug.arch.instruction import Access, Bundle
from aieplug_sim.jit import Type, Value

from .layout import Place
from .translation.flight import Effect, Pending, Running

if TYPE_CHECKING:
    from .translation.operation import Operation
    from .translation.pipeline import Pipeline


class Probe:
    """Adds code of its own to a block. Each block has a new one, which is told of all it does.

    What a probe adds to a pending item's `values` travels down the pipeline with that item.
    It keeps what it counts or finds in `CoreState`. Its code may branch only with `zero_unless`,
    and must not use the frame's places inside the branch.
    """

    def __init__(self, pipeline: "Pipeline") -> None:
        self.pipeline, self.frame = pipeline, pipeline.frame

    @classmethod
    def guarded(cls, isa_name: str) -> list[Place]:
        """The places of its own that it passes to `Frame.mode`."""
        return []

    def issued(self, bundle: Bundle) -> None:
        """A bundle is about to begin."""

    def performed(self, op: "Operation", meaning: Callable[["Operation"], None]) -> None:
        """One phase of an instruction has been generated, by `meaning`."""

    def latched(self, running: Running, access: Access) -> None:
        """An operand was read for a later stage."""

    def read(self, op: "Operation", role: str, access: Access | None) -> None:
        """The meaning used a register, or a value that was latched or kept."""

    def kept(self, op: "Operation", role: str) -> None:
        """It handed a value to a later phase."""

    def loaded(self, op: "Operation", address: Value, type: Type) -> None:
        """It read data memory."""

    def produced(self, op: "Operation", result: Effect) -> None:
        """It sent a result down the pipeline."""

    def requested(self, op: "Operation") -> None:
        """It asked the fabric for something."""

    def landed(self, result: Pending) -> None:
        """A result took effect."""

    def multiplied(self, operands: str, products: int) -> None:
        """The vector unit made so many products, of one of `state.MAC_TYPES`."""

    def ended(self) -> None:
        """The block has no more bundles."""


class Options(NamedTuple):
    """Code is cached apart for each value of this."""

    probes: tuple[type[Probe], ...] = ()
    stops: frozenset[int] | range = frozenset()  # the core returns to Python before these bundles

    def identity(self) -> str:
        stops = self.stops if isinstance(self.stops, range) else sorted(self.stops)
        return repr((self.probes, stops))
