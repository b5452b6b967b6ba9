"""The simulator backend."""
