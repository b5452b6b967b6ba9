"""The ports and units that instructions compete for. Nothing interlocks: a clash corrupts data."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from aieplug.arch.form import Form


class Claim(NamedTuple):
    unit: str
    stage: int
    weak: bool = False  # weak claims clash with strong ones, but not with each other


class UsageRule(NamedTuple):
    """One `uses` line of a table."""

    slots: str
    mnemonics: str
    conditions: Mapping[str, str]  # role: the registers for which the rule holds
    claims: Sequence[str]

    @classmethod
    def parse(cls, words: list[str]) -> "UsageRule":
        split = words.index("|")
        conditions = dict(word.split("=") for word in words[2:split])
        return cls(words[0], words[1], conditions, words[split + 1 :])

    def covers(self, form: Form) -> bool:
        return form.slot in self.slots.split("|") and bool(
            re.fullmatch(self.mnemonics, form.mnemonic)
        )


def claims(
    form: Form, rules: Iterable[UsageRule], registers: Mapping[str, Collection[str]]
) -> Iterator[Claim]:
    """What `form` claims when each role may be any of `registers[role]`."""
    stages = {each.role: each.stage for each in (*form.reads, *form.writes)}
    for rule in rules:
        if all(
            any(re.fullmatch(pattern, name) for name in registers.get(role, ()))
            for role, pattern in rule.conditions.items()
        ):
            for claim in rule.claims:
                unit, _, when = claim.lstrip("?").partition("@")
                first, _, last = str(stages.get(when, when or 1)).partition("-")
                for stage in range(int(first), int(last or first) + 1):
                    yield Claim(unit, stage, claim.startswith("?"))


def soonest_claims(rules: Iterable[UsageRule]) -> Mapping[str, int]:
    """For each unit, a stage before which nothing claims it."""
    soonest: dict[str, int] = {}
    for claim in (claim for rule in rules for claim in rule.claims):
        unit, _, when = claim.lstrip("?").partition("@")
        stage = int(when) if when.isdigit() else 1
        soonest[unit] = min(stage, soonest.get(unit, stage))
    return soonest
