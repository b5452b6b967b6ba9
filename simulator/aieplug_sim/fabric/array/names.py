"""How messages name the parts of the array."""

from aieplug_sim.fabric.engine.records import Actor, Lock, Role

from .partition import Partition


def tile_name(column: int, row: int) -> str:
    return f"{Partition.registers(row).name} tile ({column}, {row})"


def actor_name(actor: Actor) -> str:
    if actor.role == Role.CORE:
        return f"core ({actor.column}, {actor.row})"
    registers, tile = Partition.registers(actor.row), tile_name(actor.column, actor.row)
    if actor.role == Role.CONTROL:
        return f"control port of {tile}"
    if actor.role == Role.TRACE:
        return f"trace unit {actor.number} of {tile}"
    if actor.role == Role.RELAY:
        return f"switch input {registers.slaves[actor.number]} of {tile}"
    to_stream, number = divmod(actor.number, registers.channels)
    return f"{'MM2S' if to_stream else 'S2MM'} {number} of {tile}"


def lock_name(partition: Partition, lock: Lock) -> str:
    column, row, number = partition.lock_owner(lock)
    return f"lock {number} of {tile_name(column, row)}"
