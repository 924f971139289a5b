"""Settings for property tests. Set FUZZ_EXAMPLES to a count for a longer run on fresh examples."""

import os

import hypothesis


def seeded(examples: int = 100, *, shrink: bool = True) -> hypothesis.settings:
    """Returns a decorator under which a test gets the same examples in every run, however slow."""
    fresh_examples = int(os.environ.get("FUZZ_EXAMPLES", 0))
    return hypothesis.settings(
        max_examples=fresh_examples or examples,
        derandomize=not fresh_examples,
        database=None,
        deadline=None,
        phases=list(hypothesis.Phase) if shrink else [hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
