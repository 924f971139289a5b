"""Names, Services and outbound connections, as pods with namespaces meet them."""

import concurrent.futures
import hashlib
import socket

import pytest

from test_support import linux_namespaces, pod_rig
from test_support.pod_rig import CORE, container, python, shell

SERVE = """
import socket
with socket.create_server(("", 5000)) as server:
    print("ready", flush=True)
    while True:
        with server.accept()[0] as client:
            client.sendall(socket.gethostname().encode())
"""
ASK = """
import socket, sys
for host, port in (each.split(":") for each in sys.argv[1:]):
    try:
        print(socket.create_connection((host, port)).recv(99).decode())
    except OSError as error:
        print(type(error).__name__)
"""
NEVER_READY = {"readinessProbe": {"exec": {"command": ["false"]}, "initialDelaySeconds": 600}}
REFUSED, UNKNOWN = "ConnectionRefusedError", "gaierror"


@pytest.fixture(autouse=True)
def outside_names(monkeypatch):
    """Stands in for this machine's resolver, and lists what it was asked."""
    linux_namespaces.require()
    asked, real = [], socket.getaddrinfo

    def look_up(name, *args, **kwargs):
        if name != "127.0.0.1":
            asked.append(name)
            if name != "data.example.com":
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


@pytest.fixture
def rig():
    with pod_rig.start(local=True) as started:
        yield started


def serve(rig, name, app="web", spec=None, **fields):
    main = python(SERVE, ports=[{"name": "rpc", "containerPort": 5000}], **fields)
    rig.add_pod(name, main, {"labels": {"app": app}}, **(spec or {}))
    assert rig.first_line(name) == b"ready\n"


def service(rig, name, app="web", **spec):
    ports = [{"port": 80, "targetPort": "rpc"}]
    return rig.create("services", name, spec={"selector": {"app": app}, "ports": ports, **spec})


def ask(rig, *addresses, pod="p", **spec):
    return rig.output(python(ASK, *addresses), pod, **spec).split()


def test_a_service_leads_only_to_its_ready_pods(rig):
    for name in ("a", "b"):
        serve(rig, name)
    serve(rig, "unready", **NEVER_READY)
    service(rig, "web")
    names = ("web:80", "web.default:80", "web.default.svc.cluster.local:80")
    by_variable = "$(WEB_SERVICE_HOST):$(WEB_SERVICE_PORT)"
    assert sorted(ask(rig, *names, by_variable)) == ["a", "a", "b", "b"]


def test_a_connection_is_refused_until_a_server_really_listens(rig):
    service(rig, "empty", app="none")
    rig.add_pod(
        "mute",
        shell("sleep 600", ports=[{"name": "rpc", "containerPort": 5000}]),
        {"labels": {"app": "web"}},
    )
    service(rig, "web")
    assert ask(rig, "empty:80", "web:80", "web:81") == [REFUSED] * 3


def test_a_pod_has_a_name_only_as_cluster_dns_would_give_it(rig, outside_names):
    serve(rig, "a", spec={"hostname": "w-0", "subdomain": "job"})
    serve(rig, "b", spec={"hostname": "w-1", "subdomain": "job"}, **NEVER_READY)
    serve(rig, "c", app="other", spec={"hostname": "w-2", "subdomain": "job"})
    service(rig, "job", clusterIP="None")
    by_address = rig.status("b")["podIP"].replace(".", "-") + ".default.pod"
    names = ("w-0.job", "job", by_address, "w-1.job", "w-2.job", "w-0", "a")
    answers = ask(rig, *(f"{name}:5000" for name in names), subdomain="job")
    assert answers == ["w-0", "w-0", "w-1", *[UNKNOWN] * 4]
    events = "\n".join(rig.events())
    assert 'its pod is not ready, and the Service "job" lacks publishNotReadyAddresses' in events
    assert 'the Service "job" does not select the pod "c"' in events
    rig.patch(f"{CORE}/services/job", {"spec": {"publishNotReadyAddresses": True}})
    assert ask(rig, "w-1.job:5000", pod="q") == ["w-1"]
    reverse = f"import socket; print(socket.gethostbyaddr({rig.status('a')['podIP']!r})[0])"
    assert rig.output(python(reverse), "r") == "w-0.job.default.svc.cluster.local\n"
    assert outside_names == []


def test_a_name_that_a_later_search_domain_resolves_is_not_reported(rig):
    serve(rig, "a", spec={"hostname": "w-0", "subdomain": "job"})
    service(rig, "job", clusterIP="None")
    spec = {"subdomain": "job", "dnsConfig": {"searches": ["job.default.svc.cluster.local"]}}
    owner = {"apiVersion": "example.com/v1", "kind": "Run", "name": "w", "uid": "1"}
    metadata = {"ownerReferences": [owner | {"controller": True}]}
    assert ask(rig, "w-0:5000", metadata=metadata, **spec) == ["w-0"]
    assert "NameNotResolved" not in "".join(rig.events())


def test_with_the_nodes_network_cluster_names_need_a_dns_policy(rig):
    serve(rig, "a")
    service(rig, "web")
    name = "web.default.svc.cluster.local:80"
    assert ask(rig, name, hostNetwork=True) == [UNKNOWN]
    assert ask(rig, name, pod="q", hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet") == ["a"]


def test_a_port_of_a_pod_is_not_open_on_this_machine(rig):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
        # It could not bind this port if it shared our network.
        rig.add_pod(main=python(SERVE.replace("5000", str(port))))
        assert rig.first_line() == b"ready\n"


def test_many_connections_at_once_reach_this_machine_and_the_world_whole(rig):
    code = """
import concurrent.futures, hashlib, socket, sys
def send(host):
    with socket.create_connection((host, sys.argv[1])) as server:
        server.sendall(bytes(range(256)) * 4096)
        server.shutdown(socket.SHUT_WR)
        return server.makefile().read()
hosts = ["host.dist-test.internal", "data.example.com", "alias"] * 8
print(*set(concurrent.futures.ThreadPoolExecutor(12).map(send, hosts)))
"""
    rig.create(
        "services", "alias", spec={"type": "ExternalName", "externalName": "data.example.com"}
    )

    def answer(listener):
        for _ in range(24):
            with listener.accept()[0] as client, client.makefile("rb") as data:
                client.sendall(hashlib.sha256(data.read()).hexdigest().encode())

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        listener.settimeout(120)
        pool.submit(answer, listener)
        log = rig.output(python(code, str(listener.getsockname()[1])))
    assert log.split() == [hashlib.sha256(bytes(range(256)) * 4096).hexdigest()]


def test_a_pod_that_tries_this_machine_at_localhost_is_told_its_name(rig):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert ask(rig, f"localhost:{port}", "missing.example.com:80") == [REFUSED, UNKNOWN]
    assert any(f"reaches that at host.dist-test.internal:{port}" in e for e in rig.events())


def test_a_job_uses_a_deployments_server_once_that_is_ready(rig):
    server = python(SERVE, ports=[{"name": "rpc", "containerPort": 5000}])
    server["readinessProbe"] = {"tcpSocket": {"port": "rpc"}, "periodSeconds": 1}
    labels = {"app": "web"}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [container("main", **server)]},
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    deployment = {"metadata": {"name": "tracker"}, "spec": spec}
    service(rig, "web")
    rig.client.call("POST", "/apis/apps/v1/namespaces/default/deployments", deployment)
    # With one try once the port is open, as after `until nc -z web 80`.
    wait = "import socket, time\nwhile socket.socket().connect_ex(('web', 80)): time.sleep(0.05)"
    (answer,) = ask(rig, "web:80", initContainers=[container("wait", **python(wait))])
    assert answer.startswith("tracker-")
    assert rig.condition("Ready", answer)["status"] == "True"


def test_a_long_run_of_short_connections_loses_none(rig):
    serve(rig, "a")
    service(rig, "web")
    assert ask(rig, *["$(WEB_SERVICE_HOST):80"] * 500) == ["a"] * 500
