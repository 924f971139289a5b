"""The kopf operator for training jobs."""
