"""Pods, and the pod templates that other kinds hold."""
