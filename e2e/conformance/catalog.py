"""Every case of every area."""

from e2e.conformance import case
from e2e.conformance.cases.kinds import index as kinds
from e2e.conformance.cases.operator import index as operator
from e2e.conformance.cases.schema import index as schema
from e2e.conformance.cases.server import index as server


def all_cases() -> list[case.Case]:
    modules = (*server.MODULES, *kinds.MODULES, *schema.MODULES, *operator.MODULES)
    return [found for module in modules for found in case.collect(module)]
