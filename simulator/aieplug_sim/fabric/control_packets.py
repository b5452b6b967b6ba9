"""A tile's control port, which reads and writes its registers for packets on a stream.

Each request is a packet header, a control header and up to four words. Requests may follow one
another without TLAST between them, as mlir-aie's do.
"""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING

from aieplug.arch import registers as regs
from aieplug.errors import DesignError, NotModelled

from ..native.intrinsics import address_of
from .engine.records import ControlPort, Role, Wait
from .fields import fields_of

if TYPE_CHECKING:
    from .tile import Tile

_HEADERS = 2
_WRITE, _READ = 0, 1


class ControlUnit:
    def __init__(self, tile: Tile) -> None:
        self._tile, self._partition = tile, tile.partition
        self.port = self._partition.new_actor(ControlPort, Role.CONTROL, tile.column, tile.row)
        self.port.wait = Wait.DATA
        self._request: list[int] = []

    def reset(self) -> None:
        self._request.clear()
        self.port.wait, self.port.unsent = Wait.DATA, 0

    def serve(self) -> None:
        """Carry out what has arrived, as far as the first request that needs an answer."""
        port, request, used = self.port, self._request, 0
        fifo = port.input
        for word in struct.unpack(
            f"<{fifo.count}I", ctypes.string_at(address_of(fifo.words), 4 * fifo.count)
        ):
            used += 1
            request.append(word)
            if len(request) <= _HEADERS and not word.bit_count() % 2:
                raise DesignError(
                    f"{self._tile.name}: a control packet's header, {word:#010x}, has wrong parity"
                )
            if len(request) >= _HEADERS and self._carry_out(request[1], request[_HEADERS:]):
                request.clear()
                if port.unsent:
                    break
        port.clock += used
        self._partition.engine.remove(self._partition.fabric, fifo, used, port.clock)

    def _carry_out(self, header: int, data: list[int]) -> bool:
        """False while some of the data is still to come."""
        tile, fields = self._tile, fields_of(regs.CONTROL_HEADER, header)
        offset, count = fields["address"], fields["words"]
        if fields["operation"] == _READ:
            column = self._partition.first_column + tile.column
            answer = [regs.packet_header(fields["answer_id"], 0, column, tile.row)]
            answer += [tile.read(offset + 4 * index) for index in range(count)]
            packed = struct.pack(f"<{len(answer)}I", *answer)
            ctypes.memmove(address_of(self.port.answer), packed, len(packed))
            self.port.unsent = self.port.answer_words = len(answer)
        elif fields["operation"] != _WRITE:
            raise NotModelled(
                f"{tile.name}: operation {fields['operation']} of a control packet is not modelled"
            )
        elif len(data) < count:
            return False
        else:
            tile.write_block(offset, struct.pack(f"<{count}I", *data))
        return True
