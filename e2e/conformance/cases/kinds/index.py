"""The case files of this area."""

from e2e.conformance.cases.kinds import jobs, lifecycles, others, pods, services

MODULES = (pods, jobs, services, others, lifecycles)
