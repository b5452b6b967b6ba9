"""What a run's work is counted in, and whether it may be cut into pieces."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from aieplug.errors import UsageError
from aieplug.single_kernel.arguments import ArrayArgument, Bound, ScalarArgument
from aieplug.single_kernel.signature import Footprint, Ids, whole_number

Name = int | str  # of an argument: its position in the call, or its parameter's name


@dataclass(frozen=True, slots=True)
class Division:
    bound: Sequence[Bound]
    size: int  # in ids
    piece: int | None  # if the user declared it
    obstacle: str  # why the work must stay whole, if it must
    length: ScalarArgument | None = None  # which is told each piece's size

    @property
    def arrays(self) -> list[ArrayArgument]:
        return _arrays(self.bound)

    @property
    def counts_from_zero(self) -> bool:
        """Otherwise the kernel indexes by global id, whatever piece it has."""
        return Ids.FIRST not in self.bound


def names_in(whole: Any) -> list[Name]:
    """One argument's name or position, or several."""
    if isinstance(whole, Iterable) and not isinstance(whole, str):
        return list(whole)
    return [] if whole is None else [whole]


def divide(
    bound: Sequence[Bound],
    size: int | None,
    piece: int | None,
    length: Name | None,
    whole: Collection[Name],
) -> Division:
    size = None if size is None else whole_number("size", size, 0)
    if piece is not None:
        piece = whole_number("piece", piece, 1)
    elif length is not None or whole:
        raise UsageError("length= and whole= describe pieces, so give piece= too")
    if any(isinstance(each, Ids) for each in bound):
        if size is None:
            raise UsageError("give size=, the number of ids to run the kernel for")
        if length is not None or whole:
            raise UsageError(
                "this kernel knows its ids or its arrays' lengths, so it takes no length= or whole="
            )
        return Division(bound, size, piece, _obstacle(_arrays(bound)))
    if piece is None:
        if size is not None:
            raise UsageError("this kernel takes no ids, so size= means nothing without piece=")
        return Division(bound, 1, None, "nothing shows that its pieces are independent")
    return _declared(bound, size, piece, length, whole)


def _arrays(bound: Sequence[Bound]) -> list[ArrayArgument]:
    return [each for each in bound if isinstance(each, ArrayArgument)]


def _obstacle(arrays: Sequence[ArrayArgument]) -> str:
    for array in arrays:
        footprint = array.parameter.footprint
        if not array.parameter.writes or array.parameter.reduction:
            continue
        if footprint is None:
            return f"any piece may write anywhere in {array.label}"
        if footprint.high - footprint.low > abs(footprint.stride):
            return f"neighbouring pieces use the same elements of {array.label}, which is written"
    return ""


def _declared(
    bound: Sequence[Bound],
    size: int | None,
    piece: int,
    length: Name | None,
    whole: Collection[Name],
) -> Division:
    """The user vouches that pieces are independent. Arrays are cut in proportion to the length."""
    told = None if length is None else _named(bound, length)
    kept = [_named(bound, name) for name in whole]
    cut = [x for x in _arrays(bound) if x not in kept and not x.parameter.reduction]
    if told is not None:
        if not isinstance(told, ScalarArgument) or told.value.dtype.kind not in "iu":
            raise UsageError(f"length={length!r} does not name an integer argument")
        if size not in (None, int(told.value)):
            raise UsageError(f"size={size} differs from the length, which is {told.value}")
        size = whole_number("the length", told.value.item(), 0)
    else:
        size = min((array.flat.size for array in cut), default=0) if size is None else size
        if size % piece:
            raise UsageError(
                f"{size:,} is not a multiple of piece={piece}, and the kernel cannot be told that "
                "the last piece is shorter; give length=, the argument that holds the length"
            )
    for array in cut:
        if array.parameter.footprint is None and size:
            if array.flat.size % size or not array.flat.size:
                raise UsageError(
                    f"{array.label} has {array.flat.size:,} elements, which cannot be shared out "
                    f"over a length of {size:,}; if every piece needs all of it, name it in whole="
                )
            stride = array.flat.nbytes // size
            array.parameter = replace(array.parameter, footprint=Footprint(stride, 0, stride))
    return Division(bound, size, piece, _obstacle(_arrays(bound)), told)


def _named(bound: Sequence[Bound], name: Name) -> Bound:
    for position, each in enumerate(bound):
        if not isinstance(each, Ids) and name in (position, each.parameter.name or position):
            return each
    raise UsageError(f"the kernel has no argument {name!r}; give a position, counting from 0")
