"""Unmodified Kubeflow SDKs as clients of the embedded cluster."""
