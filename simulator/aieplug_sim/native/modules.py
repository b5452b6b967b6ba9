"""Gathers compiled functions into LLVM modules, and chooses which are copied into their callers.

LLVM's own inliner optimises a function again at every level that it is copied up through, which
takes several times as long as all the rest.
"""

from collections import Counter
from collections.abc import Collection

from .functions import OUT_OF_LINE, AnyFunction, Definitions, signature, symbol

_SMALL = 300  # lines of IR, with those of what is copied into it
_DECLARATIONS = """
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
declare i64 @llvm.ctpop.i64(i64)
declare i64 @llvm.cttz.i64(i64, i1)
"""


def module_of(
    definitions: Definitions,
    exported: Collection[AnyFunction],
    imported: Collection[AnyFunction] = (),
) -> str:
    """With a copy of whatever else they call."""
    inlined, parts = _inlined(definitions), [_DECLARATIONS]
    functions = list(exported)
    for function in functions:  # grows as calls are met
        arguments = ", ".join(f"i64 %{name}" for name in signature(function)[0])
        head = f"i64 @{symbol(function)}({arguments}) nounwind"
        if function in imported:
            parts.append(f"declare {head}")
            continue
        lines, calls = definitions[function]
        linkage = "" if function in exported else "internal "
        inlining = "alwaysinline" if function in inlined else "noinline"
        parts += [f"define {linkage}{head} {inlining} {{", *lines, "}"]
        functions += [each for each in dict.fromkeys(calls) if each not in functions]
    return "\n".join(parts)


def _inlined(definitions: Definitions) -> set[AnyFunction]:
    """Those that are small, or are called from only one place."""
    uses = Counter(callee for each in definitions.values() for callee in each.calls)
    sizes: dict[AnyFunction, int] = {}
    inlined = set()

    def weigh(function: AnyFunction) -> int:
        """The lines that a call to it adds."""
        if function not in sizes:
            sizes[function] = 0  # in case it is recursive
            lines, calls = definitions[function]
            size = len(lines) + sum(map(weigh, calls))
            if function not in OUT_OF_LINE and (uses[function] == 1 or size <= _SMALL):
                sizes[function] = size
                inlined.add(function)
        return sizes[function]

    for function in definitions:
        weigh(function)
    return inlined
