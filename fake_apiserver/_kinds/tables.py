"""How `kubectl get` shows values."""

from collections.abc import Iterable, Mapping, Sequence

from fake_apiserver._machinery import ages, objects, selectors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Column

NONE = "<none>"
UNSET = "<unset>"
NAME = Column("Name", format="name")
TEMPLATE_COLUMNS = ("Containers", "Images", "Selector")


def columns(*shown: str | Column, wide: Iterable[str] = ()) -> Sequence[Column]:
    """Returns the name's column, the given ones, and those that only `-o wide` shows."""
    return (
        NAME,
        *(Column(column) if isinstance(column, str) else column for column in shown),
        *(Column(name, priority=1) for name in wide),
    )


def integers(*names: str) -> Sequence[Column]:
    return [Column(name, type="integer") for name in names]


def since(timestamp: str | None, now: float) -> str:
    return ages.duration(now - objects.parse_time(timestamp)) if timestamp else "<unknown>"


def age(obj: Object, now: float) -> str:
    return since(obj["metadata"].get("creationTimestamp"), now)


def labels(pairs: Mapping[str, str] | None) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted((pairs or {}).items())) or NONE


def selector(label_selector: Object | None) -> str:
    return selectors.to_text(label_selector or {}) or NONE


def containers(template: Object) -> tuple[str, str]:
    """Returns the cells "Containers" and "Images"."""
    listed = template["spec"]["containers"]
    return (
        ",".join(container["name"] for container in listed),
        ",".join(container.get("image", "") for container in listed),
    )


def first_few(items: Sequence[str]) -> str:
    shown = ",".join(items[:3])
    return f"{shown} + {len(items) - 3} more..." if len(items) > 3 else shown


def addresses(load_balancer: Object) -> list[str]:
    entries = load_balancer.get("ingress", ())
    return sorted({entry.get("ip") or entry.get("hostname", "") for entry in entries} - {""})
