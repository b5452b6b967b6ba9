"""Unpacking registers, memoised: designs use the same few values over and over."""

import functools
from collections.abc import Callable, Mapping

from aieplug.arch.registers import Layout

Fields = Mapping[str, int]

fields_of: Callable[..., Fields] = functools.lru_cache(4096)(Layout.unpack)
