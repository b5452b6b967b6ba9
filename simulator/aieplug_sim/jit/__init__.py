"""Making, keeping and loading host code."""
