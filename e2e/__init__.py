"""Tests that need more than the embedded cluster, and benchmarks."""
