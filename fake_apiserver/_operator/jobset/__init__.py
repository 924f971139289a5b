"""JobSet: groups of batch Jobs that succeed, fail and restart together."""
