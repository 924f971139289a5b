"""Speaks to a Kubernetes API server: credentials, requests, watches and its time."""
