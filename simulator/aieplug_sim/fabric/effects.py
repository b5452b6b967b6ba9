"""What the rarer register writes do. The engine has stored the value, and has done no more."""

from aieplug.arch import registers as regs

from .array import events
from .array.fields import fields_of
from .array.tile import Tile, Tiles
from .diagnosis.faults import bad_access
from .engine.registers.maps import Register
from .metering.tracer import Tracer
from .routing.router import Router

_IN_RESET = regs.CORE_CONTROL.word(reset=1)
_RESET_TIMER = regs.TIMER_CONTROL.word(reset=1)


class Effects:
    def __init__(self, tiles: Tiles, tracer: Tracer, router: Router) -> None:
        self._tiles, self._partition = tiles, tiles.partition
        self._tracer, self._router = tracer, router
        self._listeners = events.Listeners()

    def after_write(self, tile: Tile, offset: int) -> None:
        if offset not in tile.directory.kinds:
            raise bad_access(tile, "writing", offset)
        (kind, index), value = tile.directory.kinds[offset], tile.stored(offset)
        match kind:
            case Register.CORE_CONTROL:
                tile.core_unit.control(value)
            case Register.BROADCAST | Register.CORE_EVENTS:
                self._listeners.check(tile, kind, index, value)
                self._tracer.reconsider_all()
            case Register.PASSIVE:
                self._tracer.reconsider(tile)
            case Register.BLOCK | Register.UNBLOCK:
                self._tracer.reconsider_all()
            case Register.GENERATE:
                for reached, module, event in events.raised(self._tiles, tile, index, value):
                    self._act_on_event(reached, module, event)
            case Register.TIMER_CONTROL:
                tile.store(offset, value & ~_RESET_TIMER)
                if value & _RESET_TIMER:
                    self._reset_timer(tile, index)
            case Register.TRACE_CONTROL:
                self._tracer.control(tile, index, value)
            case Register.MERGE:
                self._router.set_turns(tile, index // regs.MERGE.words)
            case Register.FEATURE:
                if value:
                    feature = next(n for n, at in tile.registers.features.items() if offset in at)
                    raise bad_access(tile, f"{feature}, set in", offset)
            case Register.CORE_PC if value == self._program_counter(tile):
                pass
            case _:
                raise bad_access(tile, "writing", offset)

    def reset_array(self) -> None:
        """As the firmware does before it loads a PDI."""
        self._partition.engine.reset_array(self._partition.fabric)
        self._router.reset()
        self._tracer.reset()
        self._listeners = events.Listeners()
        for unit in self._tiles.core_units:
            unit.control(_IN_RESET)

    def _act_on_event(self, tile: Tile, module: int, event: int) -> None:
        timer = tile.stored(tile.registers.event_blocks[module] + regs.TIMER_CONTROL_OFFSET)
        if fields_of(regs.TIMER_CONTROL, timer)["reset_event"] == event:
            self._reset_timer(tile, module)
        self._tracer.raise_event(tile, module, event)
        for action, trigger in events.core_events(tile).items():
            if module == 0 and trigger == event:
                self._control_core(tile, action)

    def _control_core(self, tile: Tile, action: str) -> None:
        fields = dict(fields_of(regs.CORE_CONTROL, tile.stored(regs.CORE_CONTROL_OFFSET)))
        fields["enable"] &= not tile.core_unit.is_done
        fields["reset" if action == "reset" else "enable"] = action != "disable"
        value = regs.CORE_CONTROL.word(**fields)
        tile.store(regs.CORE_CONTROL_OFFSET, value)
        tile.core_unit.control(value)

    def _reset_timer(self, tile: Tile, module: int) -> None:
        tile.state.timer_zeros[module] = self._partition.fabric.now
        self._tracer.reconsider(tile)

    def _program_counter(self, tile: Tile) -> int:
        core = tile.core_unit.core
        return int(core.state.pc) if core else 0
