"""Event traces: the `dump` of a buffer, its `packets`, their `events`, and the units' `setup`."""
