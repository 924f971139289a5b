"""The objects that a cluster has before anyone creates any."""

from collections.abc import Iterator

from fake_apiserver._kinds import pod_classes
from fake_apiserver._machinery.objects import Object


def objects() -> Iterator[tuple[str, Object]]:
    """Yields each object after the name of its resource."""
    for name, value in pod_classes.SYSTEM_PRIORITIES.items():
        yield "priorityclasses.scheduling.k8s.io", {"metadata": {"name": name}, "value": value}
    labels = {"component": "apiserver", "provider": "kubernetes"}
    port = {"name": "https", "port": 443, "targetPort": 6443}
    service = {
        "metadata": {"name": "kubernetes", "namespace": "default", "labels": labels},
        "spec": {"clusterIP": "10.96.0.1", "ports": [port]},
    }
    yield "services", service
