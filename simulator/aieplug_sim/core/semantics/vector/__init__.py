"""Integer vectors: arithmetic on `lanes`, `permute` to move them, `precision` to resize them."""

from . import lanes, permute, precision  # noqa: F401
