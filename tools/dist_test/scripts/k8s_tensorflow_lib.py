"""Generates the manifest of a worker and parameter server set, by TensorFlow's old name for it."""

from collections.abc import Mapping

from dist_test._bench import replica_sets
from dist_test._manifest import loading

__all__ = ["GenerateConfig"]

_SHARED_VOLUME = {"shared": ("/shared", "/shared")}


def GenerateConfig(
    num_workers: int,
    num_param_servers: int,
    port: int,
    request_load_balancer: bool,
    docker_image: str,
    name_prefix: str,
    additional_args: Mapping[str, object] | None = None,
    env_vars: Mapping[str, object] | None = None,
    volumes: Mapping[str, tuple[str, str]] | None = None,
    use_shared_volume: bool = True,
    use_cluster_spec: bool = True,
    gpu_limit: int = 0,
) -> str:
    """Returns YAML with a Pod and a Service for each replica, for `kubectl_util` or `dist-test`.

    Args:
        request_load_balancer: Makes each Service a LoadBalancer.
        name_prefix: Replicas are named `PREFIX-worker0` and `PREFIX-ps0`.
        additional_args: Passed to every replica as `--KEY=VALUE`.
        volumes: From a volume's name to its path on the node and its path in the container.
        use_shared_volume: Also mounts the node's /shared.
        use_cluster_spec: Passes `--cluster_spec`; otherwise `--worker_hosts` and `--ps_hosts`.
        gpu_limit: How many of `nvidia.com/gpu` each worker gets.

    Raises:
        ValueError: There is no worker, or a count is negative.
    """
    if num_workers < 1 or min(num_param_servers, gpu_limit) < 0:
        raise ValueError("num_workers must be 1 or more; num_param_servers and gpu_limit 0 or more")
    replicas = replica_sets.ReplicaSet(
        prefix=name_prefix,
        image=docker_image,
        workers=num_workers,
        parameter_servers=num_param_servers,
        port=port,
        args=additional_args or {},
        env=env_vars or {},
        volumes={**(volumes or {}), **(_SHARED_VOLUME if use_shared_volume else {})},
        cluster_spec=use_cluster_spec,
        load_balancer=request_load_balancer,
        gpus=gpu_limit,
    )
    return loading.as_yaml(replicas.objects())
