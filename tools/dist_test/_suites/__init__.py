"""The lifecycle suites: checks of a training operator, the same on every cluster."""
