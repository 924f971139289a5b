"""Runs in the Python of a container, which finds this folder on PYTHONPATH."""
