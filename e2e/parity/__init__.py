"""Runs the same pods on the real kubelet and on the fake one. See docs/fidelity.md."""
