"""Turns what was seen of a job into a verdict and its explanation. Does no I/O."""
