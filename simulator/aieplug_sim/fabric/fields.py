"""Packing and unpacking registers, memoised: designs use the same few values over and over."""

import functools
from collections.abc import Callable, Mapping

from aieplug.arch.registers import Layout

fields_of: Callable[..., Mapping[str, int]] = functools.lru_cache(4096)(Layout.unpack)
word_of: Callable[..., int] = functools.lru_cache(4096)(Layout.word)
