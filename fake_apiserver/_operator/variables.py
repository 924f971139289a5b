"""Entries of a container's `env`."""

from fake_apiserver._machinery.objects import Object


def literal(**values: object) -> list[Object]:
    """Returns one entry for each value that is not None."""
    return [{"name": name, "value": str(v)} for name, v in values.items() if v is not None]


def from_field(name: str, field_path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": field_path}}}
