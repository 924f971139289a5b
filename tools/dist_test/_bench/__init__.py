"""Benchmarks: sweeps of jobs, the figures in their logs, and comparisons of those."""
