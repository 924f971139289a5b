"""Hypothesis strategies for JSON."""

from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

_ODD_SCALARS = (None, True, False, 0, 1, -1, 2**31, 2**70, 0.5, 1e300, "", "é\n")


def made_of(words: Sequence[str], max_leaves: int = 8) -> st.SearchStrategy[Any]:
    """Returns any JSON value whose keys and strings are mostly `words`, so that they mean much."""
    keys = st.sampled_from(words)
    return st.recursive(
        keys | st.sampled_from(_ODD_SCALARS),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=max_leaves,
    )


@st.composite
def spoiled(
    draw: st.DrawFn, value: Any, parts: st.SearchStrategy[Any], words: Sequence[str]
) -> Any:
    """Returns a value in which one part, at any depth, is added or replaced."""
    if not isinstance(value, dict | list) or not value or not draw(st.integers(0, 7)):
        return draw(parts)
    if isinstance(value, list):
        index = draw(st.integers(0, len(value) - 1))
        return [*value[:index], draw(spoiled(value[index], parts, words)), *value[index + 1 :]]
    key = draw(st.sampled_from(list(value) if draw(st.integers(0, 3)) else words))
    return value | {key: draw(spoiled(value.get(key), parts, words))}
