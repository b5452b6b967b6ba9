"""Finds the form of an instruction that suits its operands, and the registers that it allows."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from aieplug.arch.form import Form
from aieplug.compiler.codegen.machine.target import Names, Pattern, Target, accepts, limits_of


class Fit(NamedTuple):
    classes: Mapping[str, Names]  # of the roles that are registers
    outputs: tuple[str, ...]
    tied: Mapping[str, str]  # output: the input that must share its register


class _Candidate(NamedTuple):
    moves: int
    mnemonic: str
    fit: Fit


@lru_cache(1 << 11)  # its keys have numbers in them
def best_fit(
    target: Target,
    mnemonics: tuple[str, ...],
    results: tuple[tuple[str, str], ...],
    pattern: Pattern,
) -> Fit | None:
    """The register classes of the form that needs the fewest moves."""
    best: _Candidate | None = None
    for form in (each for name in mnemonics for each in target.isa.forms_by_mnemonic.get(name, ())):
        found = _candidate(target, form, dict(results), dict(pattern))
        if found is None:
            continue
        if best is None or found.moves < best.moves:
            best = found
        elif _are_alike(best, found):  # a table splits a class where its timing differs
            wider = {
                role: names | (found.fit.classes[role] & target.kinds[target.kind(names)])
                for role, names in best.fit.classes.items()
            }
            best = best._replace(fit=best.fit._replace(classes=wider))
    return best.fit if best else None


def _are_alike(a: _Candidate, b: _Candidate) -> bool:
    same_roles = a.fit.classes.keys() == b.fit.classes.keys()
    return same_roles and (a.moves, a.mnemonic) == (b.moves, b.mnemonic)


def _candidate(
    target: Target, form: Form, kinds: Mapping[str, str], given: Mapping[str, Names | int]
) -> _Candidate | None:
    """None if no moves would let the form take what is `given`, and make results of `kinds`."""
    limits = limits_of(form)
    outputs = tuple(each.role for each in form.writes if each.role in limits)
    read = {each.role for each in form.reads}
    inputs = {role for role in limits if role in read or role not in outputs}
    if inputs != given.keys() or not kinds.keys() <= set(outputs):
        return None
    classes, moves = {}, 0
    for role, limit in limits.items():
        value = given.get(role, target.kinds.get(kinds.get(role, "")))
        direct = value is not None and accepts(limit, value)
        if direct and (isinstance(value, int) or not target.kind_of.keys() & (value or ())):
            continue  # a number, or a register that is never allocated
        if role not in given and value is not None and not direct:
            return None
        if isinstance(limit, range) or not (names := _class(target, limit, value, direct)):
            return None
        classes[role] = names
        moves += role in given and not direct
    fields = {each.role: (each.field, each.kind) for each in form.operands}
    tied = {
        output: role
        for output in outputs
        for role in given
        if role == output or (fields[role] == fields[output] and fields[role][0].width)
    }
    return _Candidate(moves, form.mnemonic, Fit(classes, outputs, tied))


def _class(target: Target, limit: Names, value: Names | int | None, direct: bool) -> Names:
    """The registers of one file, within `limit`, that `value` is in or can be moved to."""
    if value is None or isinstance(value, int):
        files = [kind for kind in target.kinds if value is None or target.bits(kind) <= 64]
    elif next(iter(value)) not in target.kind_of:
        files = []
    elif direct:
        files = [target.kind(value)]
    else:
        bits = max(32, target.bits(target.kind(value)))
        files = [kind for kind in target.kinds if max(32, target.bits(kind)) == bits]
    return next(filter(None, (_common(limit, target.kinds[x]) for x in files)), frozenset())


@cache
def _common(a: Names, b: Names) -> Names:
    """One set for all the fits that are remembered."""
    return a & b
