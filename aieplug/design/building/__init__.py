"""Turns a graph into a design. The files act in this order:

- `arrangement` decides everything that has no address. It asks `placement` for tiles, `plumbing`
  for rings, locks and channels, and `cores` for programs, whose assembly `core_code` writes.
- `loading` gives out addresses, links the programs, and writes what loads the design.
- `running` writes a run's instruction stream, in the order that `schedule` finds.
"""

from aieplug.design.building.arrangement import Arrangement
from aieplug.design.building.loading import load
from aieplug.design.building.running import RunWriter
from aieplug.design.graph import Graph
from aieplug.design.image import Image
from aieplug.formats.containers.built import BuiltDesign


def build(graph: Graph) -> BuiltDesign:
    arrangement = Arrangement(graph)
    image = Image(arrangement.columns, graph.device)
    programs = load(image, arrangement)
    run = RunWriter(image.stream, arrangement, programs)
    instructions = image.instructions()
    elfs = {tile: program.elf for tile, program in programs.items()}
    return BuiltDesign(image.xclbin(), instructions, elfs, run.metadata(instructions))
