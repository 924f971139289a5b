"""What can be chosen for the operator as a whole."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    gang_scheduler: str | None = None  # A key of `gangs.SCHEDULERS`.
    init_container_image: str = "alpine:3.10"  # Waits in PyTorch workers for the master's name.
    kubectl_delivery_image: str = "kubeflow/kubectl-delivery:latest"
    cluster_domain: str = ""  # Appended to the host names in TF_CONFIG.
