"""Every instruction of both tables has a meaning, or a stated reason for having none."""

import importlib
import random

import pytest

from aieplug.arch.assembler import assemble
from aieplug.errors import NotModelled
from aieplug_sim.core.semantics import meanings, registry, scalar, why_unmodelled
from tests.arch.rig import each_isa, random_instruction
from tests.simulator.core.harness import run


@each_isa
def test_each_instruction_has_a_meaning_or_a_reason(isa):
    rng = random.Random(0)
    for form in isa.forms:
        if not form.mnemonic.startswith("nop"):
            text, _ = random_instruction(form, rng, isa)
            (instruction,) = isa.decode(assemble(text, isa).code, 0).instructions
            assert bool(meanings(instruction)) != bool(why_unmodelled(instruction)), text


def test_running_an_unmodelled_instruction_gives_the_reason():
    with pytest.raises(NotModelled, match=r"vldb.pop.640.*sparse vectors in memory"):
        run("vldb.pop.640 qx0, [p0, lf0, r24]", "aie2p")


def test_a_module_may_be_imported_again_after_an_interruption():
    importlib.reload(scalar)
    registry.lookup.cache_clear()
    assert run("clz r0, r1", r1=1)["r0"] == 31
