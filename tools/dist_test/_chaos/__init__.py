"""Finds out which replicas a job can lose and still succeed."""
