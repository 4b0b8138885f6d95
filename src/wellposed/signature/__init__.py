"""Nested lists of variables by two-stage elastic net."""
