"""Regular expressions in Go's dialect, which also never take more than linear time."""

import functools
from typing import Any

# Where RE2's words differ from Go's.
_PROBLEMS = {
    "missing )": "missing closing )",
    "missing ]": "missing closing ]",
    "no argument for repetition operator": "missing argument to repetition operator",
    "bad repetition operator": "invalid nested repetition operator",
    "invalid repetition size": "invalid repeat count",
    "invalid perl operator": "invalid or unsupported Perl syntax",
}


@functools.lru_cache(maxsize=512)
def compiled(pattern: str) -> Any:
    """Returns an object like `re.Pattern`, or raises `ValueError` with Go's message."""
    import re2  # Only clusters whose CRDs have patterns pay for it.

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        problem, _, part = error.args[0].decode(errors="replace").partition(": ")
        raise ValueError(
            f"error parsing regexp: {_PROBLEMS.get(problem, problem)}: `{part}`"
        ) from None
