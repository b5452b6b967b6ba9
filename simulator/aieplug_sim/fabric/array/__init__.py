"""The tiles of a loaded design."""
