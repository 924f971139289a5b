"""Lets JSON values that are alike, as the pods of a job are, share what they have in common.

That saves memory, and much of the time that Python's garbage collector spends on a large job.
"""

from typing import Any


def share(value: dict[str, Any], like: dict[str, Any]) -> None:
    """Replaces each part of `value` by the part at the same place in `like`, if they are equal.

    Neither may be changed afterwards. To Python True equals 1, so a schema must fix the types.
    """
    for key, ours in value.items():
        theirs = like.get(key)
        if ours == theirs:
            value[key] = theirs
        elif type(ours) is dict and type(theirs) is dict:
            share(ours, theirs)
        elif type(ours) is list and type(theirs) is list:
            _share_items(ours, theirs)


def _share_items(items: list[Any], like: list[Any]) -> None:
    for index, (ours, theirs) in enumerate(zip(items, like, strict=False)):
        if ours == theirs:
            items[index] = theirs
        elif type(ours) is dict and type(theirs) is dict:
            share(ours, theirs)
