"""Calls as pybind11 makes them: the first overload whose types fit, or else TypeError."""

import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Annotated, Any, NoReturn, TypeVar, get_args, get_origin, get_type_hints

from aieplug.errors import Error

T = TypeVar("T")
Int = Annotated[int, range(-(1 << 31), 1 << 31)]
Unsigned = Annotated[int, range(1 << 32)]
Size = Annotated[int, range(1 << 64)]


class Handle:
    """XRT's classes can be made empty. To use one then is undefined there, and an error here."""

    def _empty(self) -> None:
        pass

    def __getattribute__(self, name: str) -> Any:
        try:
            return object.__getattribute__(self, name)
        except AttributeError:
            if name.startswith("_") and not name.endswith("_") and not vars(self):
                raise RuntimeError(f"the {type(self).__name__} is an empty handle") from None
            raise


def overloads(*functions: Callable[..., T]) -> Callable[..., T]:
    """One function of several. A parameter that pyxrt leaves unnamed is positional-only."""

    @wraps(functions[0])
    def call(*given: Any, **named: Any) -> T:
        for function in functions:
            signature, hints = _described(function)
            try:
                bound = signature.bind(*given, **named).arguments.items()
                values = [convert(value, hints.get(name, object)) for name, value in bound]
            except TypeError:
                continue
            return function(*values)
        supported = [f"    {_described(each)[0]}".replace("'", "") for each in functions]
        invoked = [*map(repr, given), *(f"{name}={value!r}" for name, value in named.items())]
        raise TypeError(
            "incompatible function arguments. The following argument types are supported:\n"
            + "\n".join(supported)
            + f"\nInvoked with: {', '.join(invoked)[:400]}"
        )

    return call


@cache
def _described(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any]]:
    return inspect.signature(function), get_type_hints(function, include_extras=True)


def convert(value: Any, hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        number = operator.index(value)
        if number in get_args(hint)[1]:
            return number
    elif get_origin(hint) is dict:
        if isinstance(value, dict):
            return {convert(key, str): convert(each, Unsigned) for key, each in value.items()}
    elif hint is memoryview:
        return memoryview(value)
    elif hint is str and isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    elif isinstance(value, hint):
        return value
    raise TypeError


def unconvertible(self: object, *given: object) -> NoReturn:
    """For a method that pyxrt binds, but with a C++ type that Python can neither give nor take."""
    raise TypeError("incompatible function arguments: pyxrt cannot convert this method's types")


@contextmanager
def as_xrt_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise RuntimeError(str(error)) from None
