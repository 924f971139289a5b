"""Runs the same cases on the real API server and on the fake. See docs/fidelity.md."""
