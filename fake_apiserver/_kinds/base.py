"""What the strategies of most built-in kinds share."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from fake_apiserver._machinery import errors, names, objects
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Strategy, Write


class BuiltIn(Strategy):
    """Splits validation by the kind of write."""

    # What a real cluster would do with the object, and the fake does not.
    unmodelled = ""

    def name_problems(self, name: str, *, prefix: bool) -> Sequence[str]:
        return names.dns_subdomain(name, prefix=prefix)

    def validate(self, obj: Object, write: Write) -> Sequence[FieldError]:
        if write.old is None:
            return list(self.check(obj))
        if write.subresource == "status":
            return list(self.check_status(obj, write.old))
        return list(self.check_update(obj, write.old))

    def check(self, obj: Object) -> Iterable[FieldError]:
        return ()

    def check_update(self, obj: Object, old: Object) -> Iterable[FieldError]:
        return self.check(obj)

    def check_status(self, obj: Object, old: Object) -> Iterable[FieldError]:
        return ()

    def warnings(self, obj: Object, write: Write) -> Sequence[str]:
        if write.subresource and write.old is not None:
            return ()
        warnings = list(self.advise(obj, write.old))
        if self.unmodelled and write.old is None:
            warnings.append(not_modelled(self.unmodelled))
        return warnings

    def advise(self, obj: Object, old: Object | None) -> Iterable[str]:
        """Returns the warnings that the real server gives."""
        return ()


class WithStatus(BuiltIn):
    """A kind whose status starts afresh, whatever its creator sent."""

    first_status: ClassVar[Object] = {}

    def prepare(self, obj: Object, write: Write) -> None:
        if write.old is None:
            obj["status"] = objects.clone(self.first_status)


def not_modelled(what: str) -> str:
    return f"dist-test's fake cluster stores this object but does not model {what}"


def refusal(resource: str, obj: Object, why: str) -> errors.ApiError:
    """Refuses as an admission plugin does, which may run before the object has its name."""
    metadata = obj["metadata"]
    return errors.forbidden(resource, metadata.get("name") or metadata.get("generateName", ""), why)


def name_of(obj: Object) -> str:
    name: str = obj["metadata"].get("name", "")
    return name


def put(obj: Object, key: str, value: object) -> None:
    """Sets a field, or removes it if the value is None."""
    if value is None:
        obj.pop(key, None)
    else:
        obj[key] = value


def without(obj: Object, *keys: str) -> Object:
    return {key: value for key, value in obj.items() if key not in keys}


def fill(obj: Object, **defaults: object) -> None:
    """Sets the fields that are absent, null or the empty string."""
    for key, value in defaults.items():
        if obj.get(key) in (None, ""):
            obj[key] = value


def add_finalizer(obj: Object, finalizer: str) -> None:
    finalizers = obj["metadata"].setdefault("finalizers", [])
    if finalizer not in finalizers:
        finalizers.append(finalizer)


def annotations_of(obj: Object) -> dict[str, str]:
    annotations: dict[str, str] = obj.get("metadata", {}).get("annotations", {})
    return annotations


def labels_of(obj: Object) -> dict[str, str]:
    labels: dict[str, str] = obj.get("metadata", {}).get("labels", {})
    return labels
