"""Runs containers as processes of this machine."""
