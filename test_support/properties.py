"""Settings for property tests. Set FUZZ_EXAMPLES to a count for a longer run on fresh examples."""

import os

import hypothesis
from hypothesis.internal import constants_ast
from hypothesis.internal.conjecture import providers

_FRESH_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))

if not _FRESH_EXAMPLES:
    # Hypothesis draws on the literals of whichever modules are loaded, so a test's examples would
    # depend on the tests before it. It has no setting for that.
    providers._get_local_constants = constants_ast.Constants


def seeded(examples: int = 100, *, shrink: bool = True) -> hypothesis.settings:
    """Returns a decorator under which a test gets the same examples in every run, however slow."""
    return hypothesis.settings(
        max_examples=_FRESH_EXAMPLES or examples,
        derandomize=not _FRESH_EXAMPLES,
        database=None,
        deadline=None,
        phases=list(hypothesis.Phase) if shrink else [hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
