"""Numbers as a scalar register holds them."""

WORD = 32


def wrap(value: int, bits: int = WORD) -> int:
    """The low bits, as a signed number."""
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
