"""Helpers for this repository's own tests. Not shipped."""
