"""Copies containers' logs to disk while their pods live."""
