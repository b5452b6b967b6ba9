"""What the compiler raises."""

from aieplug.errors import Error


class CompileError(Error):
    """A kernel cannot be compiled."""
