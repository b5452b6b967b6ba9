"""Where words go: `switch` decodes one tile's settings, and `router` follows them across tiles."""
