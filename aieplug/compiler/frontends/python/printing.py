"""`aieplug.printf`: a record on the stack, as printf.h builds it."""

from typing import Any

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import numbers
from aieplug.compiler.frontends.python.arrays import constant_data
from aieplug.compiler.frontends.python.context import Context
from aieplug.compiler.frontends.python.known_values import evaluated
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.log import layout
from aieplug.log.template import CONVERSION


def printf(context: Context, format: Any, *arguments: Any) -> None:
    if not isinstance(format, str):
        raise Refusal('printf needs a constant format first, as in printf("x=%d\\n", x)')
    conversions = []
    for match in CONVERSION.finditer(_encoded(format)):
        if match["stray"]:
            raise Refusal("printf does not know this conversion: write %d, %u, %x, %f, %s or %%")
        conversions += ["d"] * [match["width"], match["precision"]].count(b"*")
        conversions += [match["type"].decode()] if match["type"] else []
    if len(conversions) != len(arguments):
        raise Refusal(f"this format takes {len(conversions)} values, not {len(arguments)}")
    doubles = any(isinstance(x, numbers.Number) and x.dtype == numbers.FLOAT64 for x in arguments)
    values = [
        _argument(context, conversion, argument, doubles)
        for conversion, argument in zip(["s", *conversions], [format, *arguments], strict=True)
    ]
    size, builder = sum(value.type.size for value in values), context.builder
    if size // 4 - 1 > layout.MAX_ARGUMENT_WORDS:
        raise Refusal(f"printf takes {layout.MAX_ARGUMENT_WORDS} words at most: make two calls")
    record, offset = context.entry.alloca(size, align=4), 0
    for value in values:
        builder.store(value, builder.ptradd(record, offset), align=4)
        offset += value.type.size
    builder.call(layout.APPEND_FUNCTION, ir.VOID, record, ir.Constant(ir.I32, size // 4 - 1))


def _encoded(text: str) -> bytes:
    if "\0" in text:
        raise Refusal("printf's text would end at the \\0: leave that out")
    return bytes(evaluated(text.encode))


def _argument(context: Context, conversion: str, argument: Any, doubles: bool) -> ir.Value:
    if conversion == "s":
        if not isinstance(argument, str):
            raise Refusal("%s needs a constant string: for a number, write %d or %f")
        return constant_data(context.module, _encoded(argument) + b"\0", align=1)
    x = numbers.number(argument)
    if conversion[-1] in "fFeEgGaA":
        return numbers.convert(context.builder, x, numbers.FLOAT64 if doubles else numbers.FLOAT32)
    if x.is_float:
        raise Refusal(f"%{conversion} needs an integer: for a float, write %f or %g")
    is_wide = conversion[:-1] in ("ll", "j")
    numbers.need_whole(context.builder, x)
    if not is_wide and not any(
        numbers.fits(x.span, each) for each in (numbers.INT32, numbers.UINT32)
    ):
        advice = f"write %ll{conversion[-1]}, or np.int32(x)"
        numbers.doubt(
            context.builder, f"%{conversion} takes 32 bits, and this may need 64: {advice}"
        )
    return numbers.convert(context.builder, x, numbers.INT64 if is_wide else numbers.INT32)
