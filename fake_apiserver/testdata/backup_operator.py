"""An ordinary kopf operator, which knows nothing of the cluster that it runs on."""

import kopf
import kubernetes


@kopf.on.startup()
def log_in(**_):
    kubernetes.config.load_kube_config()


@kopf.on.create("example.com", "v1", "backups")
def plan(spec, name, namespace, **_):
    child = {"metadata": {"name": f"{name}-plan"}, "data": {"source": spec["source"]}}
    kopf.adopt(child)
    created = kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, child)
    return {"child": created.metadata.name}


@kopf.on.field("example.com", "v1", "backups", field="spec.source")
def follow(new, patch, **_):
    patch.status["source"] = new


@kopf.on.delete("example.com", "v1", "backups")
def leave_a_receipt(name, namespace, **_):
    receipt = {"metadata": {"name": f"{name}-receipt"}}
    kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, receipt)
