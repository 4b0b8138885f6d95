"""Honest error estimates: nested cross-validation, permutation tests and stability selection."""
