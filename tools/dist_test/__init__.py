"""Starts, waits for, diagnoses and stops distributed jobs on Kubernetes."""
