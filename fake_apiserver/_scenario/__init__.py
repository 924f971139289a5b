"""Scenarios: what containers, nodes and the API are told to do."""
