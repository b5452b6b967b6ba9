"""What the compiler raises."""

from aieplug.errors import CompileError

__all__ = ["CompileError"]
