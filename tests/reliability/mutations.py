"""Seeded damage that keeps enough of a file's structure to get past its first checks."""

import json
import re

_EDGES = (0, 1, 2, 3, 4, 0x7F, 0xFF, 0x100, 0xFFFF, 0x10000, 1 << 24, (1 << 31) - 1, 1 << 31, -1)
_VALUES = (None, True, -1, 0, 1.5, 1 << 31, 1 << 70, 1e999, "", "\0\ud800", [], [[]], [0, 0], {})
_TOKENS = (
    *("", "0", "-1", "0x", "0x_f", "-0", "4294967296", "9" * 5000, "1e999", "²", "٣", "é", "\0"),
    *("#", ",", ";", ":", '"', "(", "[" * 2000, "-" * 2000, "\n", "\r", "\ufeff", "\x1b[2J"),
)


def binary(rng, data):
    """Sizes, offsets and counts are aligned words, so most damage is done to those."""
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        places = [at for at in range(0, len(data) - 3, 4) if any(data[at : at + 4])] or [0]
        at = rng.choice(places) + rng.choice((0, 0, 0, 4))
        old, other = int.from_bytes(data[at : at + 4], "little"), rng.choice(places)
        kind = rng.randrange(10)
        if kind < 6:
            near = old + rng.choice((-4, -1, 1, 4)), old ^ 1 << rng.randrange(32), len(data)
            word = rng.choice(_EDGES if kind < 3 else near)
            data[at : at + 4] = (word & 0xFFFFFFFF).to_bytes(4, "little")
        elif kind < 8:
            at += rng.randrange(4)
            data[at : at + 1] = rng.randbytes(1)
        elif kind < 9:
            data[at : at + 16] = data[other : other + 16]
        else:
            data[at:] = data[other:] * rng.randrange(3)
    return bytes(data)


def text(rng, data):
    tokens = re.findall(r"\w+|\W", data.decode())
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(tokens))
        tokens[at] = rng.choice((rng.choice(_TOKENS), rng.choice(tokens), tokens[at] * 2))
    return "".join(tokens).encode()


def tree(rng, data):
    """JSON stays JSON, with a value changed, repeated or left out."""
    root = [json.loads(data)]
    holder, key = rng.choice(list(_places(root)))
    if rng.random() < 0.15 and holder is not root:
        del holder[key]
    else:
        holder[key] = rng.choice((*_VALUES, [holder[key]] * 2))
    return json.dumps(root[0]).encode()


def _places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])
