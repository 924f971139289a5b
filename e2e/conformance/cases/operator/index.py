"""The case files of this area."""

from e2e.conformance.cases.operator import jobs, replication

MODULES = (jobs, replication)
