"""Finds the line of the manifest that a spot in a pod came from."""

from collections.abc import Iterator, Sequence

from _dist_test_formats.documents import Node
from dist_test._api import objects, quantities
from dist_test._checks import pods
from dist_test._checks.findings import NOWHERE, Spot


def line_of(
    spot: Spot, nodes: Sequence[Node], index: int, container: pods.Container | None = None
) -> int | None:
    """Looks in the container first, then in its role, its object and the whole manifest."""
    scopes = [nodes[index]]
    if container:
        scopes += _role(nodes[index], container.pod.pod_set.role.lower())
        scopes += _containers(scopes[-1], container.name)
    for scope in [*reversed(scopes), *nodes] if spot != NOWHERE else ():
        for node in scope.walk():
            if _matches(node, spot):
                return node.line and node.line + (1 + spot.line) * node.is_literal_block
    return scopes[-1].line


def line_of_pod_field(field: str, job: Node) -> int | None:
    """Finds a field such as `spec.containers[0].image` in the first template that has its start."""
    while field.startswith("spec.") and "ontainers[" in field:
        for node in job.walk():
            if node.name.endswith(field):
                return node.line
        field = field.rpartition(".")[0]
    return None


def _role(job: Node, role: str) -> list[Node]:
    """Roles are the keys of a mapping, or the named items of a list."""
    for node in job.walk() if role else ():
        names = (
            *node.path[-1:],
            objects.text(node.value, "name"),
            objects.text(node.value, "groupName"),
        )
        is_named = any(str(name).lower() in (role, f"{role}groupspec") for name in names)
        if is_named and objects.field(node.value, "template"):
            return [node]
    return []


def _containers(scope: Node, name: str) -> list[Node]:
    def each() -> Iterator[Node]:
        for node in scope.walk():
            if node.path[-2:-1] in (("containers",), ("initContainers",)):
                yield node

    return [node for node in each() if objects.text(node.value, "name") == name][:1]


def _matches(node: Node, spot: Spot) -> bool:
    if node.children or (spot.key is not None and node.path[-1:] != (spot.key,)):
        return False
    if spot.value is None or str(node.value) == str(spot.value):
        return True
    # The API server respells a quantity.
    return (
        spot.key is not None and quantities.parse(node.value) == quantities.parse(spot.value) != 0
    )
