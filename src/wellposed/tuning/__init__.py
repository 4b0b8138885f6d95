"""Choosing penalties from the data."""
