"""Imported only inside a function."""

ANSWER = 42
