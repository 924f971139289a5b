import copy

import hypothesis
from hypothesis import strategies as st

from _dist_test_formats import sharing
from test_support import properties

_KEYS = st.sampled_from("abc")
_VALUES = st.recursive(
    st.none() | _KEYS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner)
)
_OBJECTS = st.dictionaries(_KEYS, _VALUES)


def _pod(rank):
    env = [{"name": "WORLD_SIZE", "value": "2"}, {"name": "RANK", "value": rank}]
    return {"containers": [{"env": env, "command": ["train"]}], "tolerations": [{"key": "gpu"}]}


def test_equal_parts_are_shared_at_any_depth():
    first, second = _pod("0"), _pod("1")
    sharing.share(second, first)
    assert second == _pod("1")
    assert second["tolerations"] is first["tolerations"]
    assert second["containers"][0]["command"] is first["containers"][0]["command"]
    assert second["containers"][0]["env"][0] is first["containers"][0]["env"][0]


@properties.seeded()
@hypothesis.given(_OBJECTS, _OBJECTS)
def test_neither_value_comes_to_differ(value, like):
    before = copy.deepcopy((value, like))
    sharing.share(value, like)
    assert (value, like) == before
