"""The case files of this area."""

from e2e.conformance.cases.server import basics

MODULES = (basics,)
