"""Smooth losses with any penalty that has a prox. `problem` poses, and `path` drives."""
