"""Real boards."""
