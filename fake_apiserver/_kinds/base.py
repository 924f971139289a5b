"""What the strategies of most built-in kinds share."""

from collections.abc import Iterable, Sequence

from fake_apiserver._machinery import names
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
        if write.subresource:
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

    def first_status(self) -> Object:
        return {}

    def prepare(self, obj: Object, write: Write) -> None:
        if write.old is None:
            obj["status"] = self.first_status()


def not_modelled(what: str) -> str:
    return f"dist-test's fake cluster stores this object but does not model {what}"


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


class Namespaces(WithStatus):
    def first_status(self) -> Object:
        return {"phase": "Active"}
