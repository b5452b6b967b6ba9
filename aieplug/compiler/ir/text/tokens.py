"""Reads the words, types and constants of one line of LLVM's text."""

import re
import struct
from collections.abc import Iterator
from functools import cache

from aieplug.compiler.ir import types
from aieplug.compiler.ir.types import Aggregate, Type
from aieplug.compiler.ir.values import Unsupported

_TOKEN = re.compile(r'[%@c!]?"[^"]*"|[%@!#]?[-\w$.+]+|;.*|\S')
_VTABLE_RANGE = re.compile(r"(?<=getelementptr inbounds )inrange\([-\d, ]*\)")
_INTEGER_TYPE = re.compile(r"i\d+")
_NAMED = {str(t): t for t in (types.VOID, types.PTR, types.BF16, types.F16, types.F32, types.F64)}
_WIDEST_INTEGER, _MOST_LANES = 1024, 4096
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def unquote(text: str) -> bytes:
    def character(escape: re.Match[bytes]) -> bytes:
        return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])

    return re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", character, text[1:-1].encode())


def name_of(token: str) -> str:
    """A name without its sigil and quotes."""
    name = token.lstrip("%@")
    return unquote(name).decode(errors="replace") if name.startswith('"') else name


def scalar_bits(token: str, type: Type) -> int:
    if token in ("true", "false", "null", "zeroinitializer", "undef", "poison"):
        return int(token == "true")
    if not type.is_float:
        return int(token)
    if type.bits == 16:
        return int(token[3:], 16)
    double = bytes.fromhex(token[2:].zfill(16)) if "x" in token else struct.pack(">d", float(token))
    bits = int.from_bytes(double, "big")
    if type.bits == 64:
        return bits
    if bits >> 52 & 0x7FF == 0x7FF:  # by hand, so that a NaN keeps its bits
        return bits >> 63 << 31 | 0xFF << 23 | bits >> 29 & 0x7FFFFF
    return int.from_bytes(struct.pack(">f", *struct.unpack(">d", double)), "big")


class NamedTypes:
    """Each is read once, when it is first used."""

    def __init__(self, text: str) -> None:
        self.texts = dict(re.findall(r"^(%.*) = type (.*)$", text, re.MULTILINE))
        self.read = cache(lambda name: Tokens(self.texts[name], self).type())


class Tokens:
    def __init__(self, line: str, structs: NamedTypes) -> None:
        self.line = line.strip()
        self.structs = structs
        line = _VTABLE_RANGE.sub("", line) if "inrange(" in line else line
        self._left = [str(token) for token in reversed(_TOKEN.findall(line)) if token[0] != ";"]
        if "fp128" in self._left:
            raise Unsupported("a tile has no `long double`: write double")

    def peek(self, ahead: int = 0) -> str:
        return self._left[-1 - ahead] if len(self._left) > ahead else ""

    def next(self) -> str:
        if not self._left:
            raise self.unsupported()
        return self._left.pop()

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.next())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unsupported()

    def unsupported(self) -> Unsupported:
        return Unsupported(f"the compiler has no code for this LLVM IR: {self.line[:200]}")

    def items(self) -> Iterator[int]:
        """Step through a bracketed list, while the caller reads each item."""
        closer, index = _CLOSERS[self.next()], 0
        while not self.accept(closer):
            yield index
            self.accept(",")
            index += 1

    def skip(self) -> str:
        """Pass one word, with anything in parentheses after it."""
        word = self.next()
        depth = 0
        while depth or self.peek() == "(":
            depth += {"(": 1, ")": -1}.get(self.next(), 0)
        return word

    def words_before_type(self) -> set[str]:
        words = set()
        while not self._at_type():
            words.add(self.skip())
        return words

    def _at_type(self) -> bool:
        token = self.peek()
        simple = token in _NAMED or token in self.structs.texts or token in ("<", "[", "{")
        return simple or bool(_INTEGER_TYPE.fullmatch(token))

    def type(self) -> Type:
        if self.peek() == "{":
            return types.struct_of(tuple(self.type() for _ in self.items()))
        if not self._at_type():
            raise self.unsupported()
        token = self.next()
        if token in self.structs.texts:
            return self.structs.read(token)
        if token in _NAMED:
            if self.peek() == "addrspace":
                self.skip()
            return _NAMED[token]
        if token[0] == "i":
            if not 0 < int(token[1:]) <= _WIDEST_INTEGER:
                raise Unsupported(f"a tile has no integers of {token[1:]} bits")
            return types.integer(int(token[1:]))
        result: Type
        if self.peek() == "{":
            result = types.struct_of(tuple(self.type() for _ in self.items()), packed=True)
        else:
            count, _, element = int(self.next()), self.next(), self.type()
            if token == "<" and not 0 < count <= _MOST_LANES:
                raise Unsupported(f"a vector has 1 to {_MOST_LANES} lanes, not {count}")
            result = element.vector(count) if token == "<" else types.array_of(element, count)
        self.expect(_CLOSERS[token])
        return result

    def trailer(self, key: str) -> str:
        """What follows `key` in the rest of the line, if anything."""
        return self._left[self._left.index(key) - 1] if key in self._left else ""

    def rest(self) -> list[str]:
        return self._left[::-1]

    def address(self) -> tuple[str, int]:
        """A constant pointer: a symbol, or "" for none, and an offset."""
        token = self.next()
        if token[0] == "@":
            return name_of(token), 0
        if token not in ("getelementptr", "inttoptr", "ptrtoint"):
            return "", scalar_bits(token, types.I32)
        while self.peek() != "(":
            self.next()
        self.expect("(")
        type = self.type()
        if token != "getelementptr":
            symbol, offset = self.address()
            self.expect("to")
            self.type()
        else:
            self.expect(",")
            self.type()
            symbol, offset = self.address()
            type = types.array_of(type, 0)
            while self.accept(",") and isinstance(type, Aggregate):
                self.type()
                step, type = type.member(int(self.next()))
                offset += step
        self.expect(")")
        return symbol, offset

    def data(self, type: Type, at: int, out: bytearray, links: dict[int, tuple[str, int]]) -> None:
        """Lay a global's initial value out in memory."""
        if self.peek() in ("zeroinitializer", "undef", "poison"):
            self.next()
        elif self.peek().startswith('c"'):
            out[at : at + type.size] = unquote(self.next()[1:])
        elif self.accept("splat"):
            for _ in self.items():
                self.data(self.type(), at, out, links)
            out[at : at + type.size] = out[at : at + type.element.size] * type.lanes
        elif isinstance(type, Aggregate) or type.lanes:
            layout = type if isinstance(type, Aggregate) else types.array_of(type.element, 0)
            packed = layout.packed and self.accept("<")
            for index in self.items():
                self.data(self.type(), at + layout.member(index)[0], out, links)
            if packed:
                self.expect(">")
        else:
            symbol, bits = ("", scalar_bits(self.next(), type)) if type.is_float else self.address()
            if symbol:
                links[at] = symbol, bits
            else:
                out[at : at + type.size] = (bits % (1 << type.bits)).to_bytes(type.size, "little")
