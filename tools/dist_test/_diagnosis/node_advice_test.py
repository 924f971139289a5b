"""The messages are those of a 1.34 kubelet with containerd 1.6, for pods with such mistakes."""

import pytest

from dist_test._diagnosis import node_advice
from test_support import workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

RUNC = (
    "OCI runtime create failed: runc create failed: unable to start container process: {}: unknown"
)
NO_SHELL = RUNC.format('exec: "sh": executable file not found in $PATH')


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        (RUNC.format("container init was OOM-killed (memory limit too low?)"), "memory limit"),
        (RUNC.format("write /proc/sys/net/ipv4/ip_local_port_range: invalid argument"), "sysctls"),
        (
            "can't set `spec.hostUsers: false`, runtime does not support user namespaces",
            "hostUsers",
        ),
        ("failed to setup network for sandbox", "tell its admin"),
    ],
)
def test_a_sandbox_error_is_not_always_the_nodes(message, advice):
    assert advice in node_advice.on_sandbox_error(message)


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ('"kube-api-access-ckvd2" : write ca.crt: no space left on device', "memory limit"),
        ('"h" : hostPath type check failed: /etc is not a file', "hostPath"),
        ("driver name a.example not found in the list of registered CSI drivers", "CSI driver"),
        ('"data" : write a: no space left on device', "claim"),
    ],
)
def test_a_mount_error_is_not_always_about_a_claim(message, advice):
    assert advice in node_advice.on_mount_error(message)


@pytest.mark.parametrize(
    ("message", "variable", "advice"),
    [
        (NO_SHELL, "PATH", "replaces the image's"),
        (NO_SHELL, "PYTHONPATH", "`command`"),
        (RUNC.format('exec: "/etc": permission denied'), "PATH", "`command`"),
        (RUNC.format("container init: mkdir /etc/passwd: not a directory"), "A", "`workingDir`"),
        (RUNC.format('error mounting "f": mkdir /d/x: read-only file system'), "A", "read-only"),
        (RUNC.format('error mounting "e": it is inside /proc'), "A", "`mountPath`"),
    ],
)
def test_a_start_error_is_not_always_about_the_command(message, variable, advice):
    container = {"env": [{"name": variable, "value": "/opt/bin:$PATH"}]}
    assert advice in node_advice.on_start_error(message, container)


@pytest.mark.fake_cluster(run_pods=False)
@pytest.mark.parametrize(
    ("reason", "message", "advice"),
    [
        ("SysctlForbidden", 'forbidden sysctl: "net.core.somaxconn" not allowlisted', "sysctl"),
        ("AppArmor", "Cannot enforce AppArmor: AppArmor is not enabled on the host", "AppArmor"),
        ("NewReason", "it is unwelcome", "cordon"),
    ],
)
def test_any_rejection_is_told_as_one(cluster, reason, message, advice):
    job = cluster.submit(workloads.pod(nodeName="node"))
    status = {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {message}"}
    cluster.request(
        "PATCH", f"/api/v1/namespaces/default/pods/{job.name}/status", {"status": status}
    )
    diagnosis = unhappy(job)
    assert diagnosis.cause == "rejected"
    assert advice in diagnosis.advice[0]
