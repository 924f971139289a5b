"""Runs a launcher under one fault after another, and holds each run against rules.

Nothing here starts a cluster or a process: `search.explore` is handed the function that does.
"""
