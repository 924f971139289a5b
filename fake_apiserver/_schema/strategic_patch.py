"""Strategic merge patch: a merge patch that merges lists by key, and takes `$` directives."""

from typing import Any

from fake_apiserver._machinery import errors, fields
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import go_json
from fake_apiserver._schema.shapes import Shape

_PATCH = "$patch"
_RETAIN_KEYS = "$retainKeys"
_DELETE_VALUES = "$deleteFromPrimitiveList"
_SET_ORDER = "$setElementOrder"


def apply(shape: Shape, original: Object, patch: Object) -> Object:
    """Returns the patched object, which shares parts with both arguments.

    Takes nulls out of the new parts of `patch`: the real server's refusals quote it without them.
    """
    if _PATCH in patch:
        return _obey(patch)
    patch = dict(patch)
    result = _retained(original, patch)
    for key in [key for key in patch if key.startswith(_SET_ORDER)]:
        _merge_in_order(shape, result, patch, _subject(key, _SET_ORDER), patch.pop(key))
    for key, value in patch.items():
        if key.startswith(_DELETE_VALUES):
            _delete_values(result, _subject(key, _DELETE_VALUES), value)
        elif value is None:
            result.pop(key, None)
        elif type(result.get(key)) is type(value):
            result[key] = _merge_member(shape.child(key), result[key], value)
        elif isinstance(value, dict) and _PATCH in value:
            result.pop(key, None)
        else:
            result[key] = _as_new(value)
    return result


def _obey(patch: Object) -> Object:
    if patch[_PATCH] == "replace":
        return {key: value for key, value in patch.items() if key != _PATCH}
    if patch[_PATCH] == "delete":
        return {}
    raise _unknown_directive(patch)


def _unknown_directive(patch: Object) -> errors.ApiError:
    shown = go_json.sprint(patch[_PATCH])
    return errors.unclassified(f"unknown patch type: {shown} in map: {go_json.sprint(patch)}")


def _retained(original: Object, patch: Object) -> Object:
    """Carries out `$retainKeys`, which it takes off the patch."""
    if _RETAIN_KEYS not in patch:
        return dict(original)
    retained = patch.pop(_RETAIN_KEYS)
    if not isinstance(retained, list) or any(
        value is not None and key not in retained
        for key, value in patch.items()
        if not key.startswith((_DELETE_VALUES, _SET_ORDER))
    ):
        raise errors.bad_request("invalid patch format of retainKeys")
    return {key: value for key, value in original.items() if key in retained}


def _subject(key: str, directive: str) -> str:
    prefix, slash, subject = key.partition("/")
    if not slash:
        raise errors.bad_request("invalid patch format of primitive list")
    if prefix != directive:
        raise errors.bad_request("invalid patch format of setElementOrder list")
    return subject


def _delete_values(result: Object, key: str, values: Any) -> None:
    if values is None:
        result.pop(key, None)
    elif isinstance(result.get(key), list) and isinstance(values, list):
        result[key] = [item for item in result[key] if item not in values]


def _as_new(value: Any) -> Any:
    """Drops the nulls and directives of a value that has nothing to be merged into."""
    if isinstance(value, list):
        value[:] = [_as_new(item) for item in value if not _is_directive(item)]
    elif isinstance(value, dict):
        for key, item in list(value.items()):
            if item is None or _is_directive(item):
                del value[key]
            else:
                _as_new(item)
    return value


def _is_directive(value: Any) -> bool:
    return isinstance(value, dict) and _PATCH in value


def _merge_member(shape: Shape, original: Any, patch: Any) -> Any:
    if isinstance(patch, dict) and "replace" not in shape.patch_strategies:
        return apply(shape, original, patch)
    if isinstance(patch, list) and "merge" in shape.patch_strategies:
        return _merge_lists(shape, original, patch)
    return patch


def _merge_lists(shape: Shape, original: list[Any], patch: list[Any]) -> list[Any]:
    if not _holds_objects(original, patch):
        merged = list(dict.fromkeys(original + patch))
        return _arrange(merged, patch, original, "")
    if not (key := shape.merge_key):
        raise errors.unclassified("cannot merge lists without merge key for kind map")
    merged, patch = _obey_in_list(original, patch, key)
    original = list(merged)
    for item in patch:
        wanted = _key_of(item, key)
        index = next((i for i, each in enumerate(merged) if each.get(key) == wanted), None)
        if index is None:
            merged.append(item)
        else:
            merged[index] = apply(shape.item, merged[index], item)
    return _arrange(merged, patch, original, key)


def _obey_in_list(
    original: list[Object], patch: list[Object], key: str
) -> tuple[list[Object], list[Object]]:
    """Carries out the directives among a list's items. Returns the list, and what is left to do."""
    plain = [item for item in patch if _PATCH not in item]
    replace = False
    for item in filter(_is_directive, patch):
        if item[_PATCH] == "delete":
            unwanted = _key_of(item, key)
            original = [each for each in original if each.get(key) != unwanted]
        elif item[_PATCH] == "replace":
            replace = True
        elif item[_PATCH] == "merge":
            raise errors.unclassified("merging lists cannot yet be specified in the patch")
        else:
            raise _unknown_directive(item)
    return (plain, []) if replace else (list(original), plain)


def _merge_in_order(shape: Shape, result: Object, patch: Object, name: str, order: Any) -> None:
    """Carries out `$setElementOrder`, and takes the list that it is about off the patch."""
    for value in (order, result.get(name, []), patch.get(name, [])):
        if not isinstance(value, list):
            found = go_json.go_type_name(value)
            raise errors.unclassified(f"expected a []interface {{}}, but received a {found}")
    if name not in result and name not in patch:
        return
    shape = shape.child(name)
    original, changes = result.get(name, []), patch.get(name, [])
    key = shape.merge_key if _holds_objects(original, changes, order) else ""
    remaining = iter(_key_of(item, key) for item in order)
    if order and not all(_key_of(i, key) in remaining for i in changes if not _is_directive(i)):
        raise errors.unclassified(
            f"The order in patch list:\n{go_json.sprint(changes)}\n "
            f"doesn't match {_SET_ORDER} list:\n{go_json.sprint(order)}\n"
        )
    merged = original
    if name in patch:
        merged = _merge_member(shape, original, changes) if name in result else _as_new(changes)
        del patch[name]
    result[name] = _arrange(merged, order, original, key)


def _holds_objects(*lists: list[Any]) -> bool:
    types = dict.fromkeys(type(item) for items in lists for item in items)
    if next(iter(types), None) is list:
        raise errors.bad_request("lists of lists are not supported")
    if len(types) > 1:
        shown = go_json.sprint(list(lists[:2]))
        raise errors.unclassified(f"list element types are not identical: {shown}")
    return dict in types


def _key_of(item: Any, key: str) -> Any:
    if key and key not in item:
        shown = go_json.sprint(item)
        raise errors.unclassified(f"map: {shown} does not contain declared merge key: {key}")
    return item[key] if key else item


def _arrange(merged: list[Any], wanted: list[Any], original: list[Any], key: str) -> list[Any]:
    """Puts the patch's items in its order, and the others where they stood among those."""

    def identity(item: Any) -> str:
        return fields.show(_key_of(item, key))

    def positions(items: list[Any]) -> dict[str, int]:
        return {identity(item): index for index, item in reversed(list(enumerate(items)))}

    in_patch, before = positions(wanted), positions(original)
    patched = [item for item in merged if identity(item) in in_patch]
    patched.sort(key=lambda item: in_patch[identity(item)])
    others = [item for item in merged if identity(item) not in in_patch]
    others.sort(key=lambda item: before.get(identity(item), len(original)))
    result = []
    while patched and others:
        ours, theirs = before.get(identity(patched[0]), -1), before.get(identity(others[0]), -1)
        result.append((others if 0 <= theirs < ours else patched).pop(0))
    return result + patched + others
