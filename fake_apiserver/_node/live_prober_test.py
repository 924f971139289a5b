"""Probes and lifecycle hooks of containers that really run."""

import pytest

from test_support import linux_namespaces, pod_rig
from test_support.pod_rig import CORE, container, python, shell

QUICK = {"periodSeconds": 1, "timeoutSeconds": 120}
WORK = {"volumeMounts": [{"name": "w", "mountPath": "/w"}]}
VOLUMES = [{"name": "w", "emptyDir": {}}]
SERVE = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response({"/old": 302, "/ok": 200}.get(self.path, 503))
        self.send_header("Location", "/sick")
        self.end_headers()
http.server.HTTPServer(("", int(sys.argv[2])), Handler).serve_forever()
"""


@pytest.fixture(params=[True, False], ids=["namespaces", "rewriting"])
def rig(request):
    if request.param:
        linux_namespaces.require()
    with pod_rig.start(local=True, isolate_pods=request.param) as started:
        yield started


def run(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def is_ready(status):
    return any(e["type"] == "Ready" and e["status"] == "True" for e in status.get("conditions", ()))


def wait_for_event(rig, pod, text):
    path = f"{CORE}/events?watch=true&fieldSelector=involvedObject.name={pod}"
    with rig.client.open("GET", path) as events:
        assert any(text.encode() in line for line in events)


def test_readiness_follows_what_the_server_answers(rig):
    probes = {
        "ok": {"httpGet": {"port": "web", "path": "/ok"}},
        "open": {"tcpSocket": {"port": 8080}},
        "moved": {"httpGet": {"port": 8080, "path": "/old"}},
    }
    for name, probe in probes.items():
        main = python(SERVE, "--port", "8080", ports=[{"name": "web", "containerPort": 8080}])
        rig.add_pod(name, main | {"readinessProbe": probe | QUICK})
    for name in ("ok", "open"):
        rig.wait_for(is_ready, name)
    wait_for_event(rig, "moved", "Readiness probe failed: HTTP probe failed with statuscode: 503")
    assert not is_ready(rig.status("moved"))


def test_liveness_waits_for_startup_and_kills_after_the_pre_stop_hook(rig):
    main = shell("trap 'cat /w/log; exit 7' TERM; touch /w/up; sleep 600 & wait", **WORK)
    main["startupProbe"] = (
        run("test -e /w/up && echo started >> /w/log") | QUICK | {"failureThreshold": 300}
    )
    main["livenessProbe"] = (
        run("echo probed >> /w/log; echo stuck; false") | QUICK | {"failureThreshold": 2}
    )
    main["lifecycle"] = {"preStop": run("echo stopping >> /w/log")}
    rig.add_pod(main=main, volumes=VOLUMES, terminationGracePeriodSeconds=600)
    assert rig.wait_for_end() == "terminated Error 7"
    assert rig.log().split() == ["started", "probed", "probed", "stopping"]
    assert "Unhealthy: Liveness probe failed: stuck\n" in rig.events()
    assert not any(event.startswith("NotModelled") for event in rig.events())


def test_a_probe_that_hangs_times_out(rig):
    probe = {"exec": {"command": ["sleep", "600"]}, "periodSeconds": 1, "failureThreshold": 1}
    rig.add_pod(
        main={"command": ["sleep", "600"], "livenessProbe": probe}, terminationGracePeriodSeconds=1
    )
    assert rig.wait_for_end() == "terminated Error 137"
    failure = 'Liveness probe failed: command timed out: "sleep 600" timed out after 1s'
    assert f"Unhealthy: {failure}" in rig.events()


def test_the_next_container_waits_for_a_post_start_hook(rig):
    hook = {"postStart": run('echo "$GREETING" > /w/hooked')}
    env = [{"name": "GREETING", "value": "hello"}]
    sidecar = container("side", **shell("sleep 600", lifecycle=hook, env=env, **WORK))
    sidecar["restartPolicy"] = "Always"
    main = shell("cat /w/hooked", **WORK)
    assert rig.output(main, volumes=VOLUMES, initContainers=[sidecar]) == "hello\n"


def test_a_failed_post_start_hook_kills(rig):
    main = shell("sleep 600", lifecycle={"postStart": run("echo no; exit 3")})
    rig.add_pod(main=main, terminationGracePeriodSeconds=1)
    assert rig.wait_for_end() == "terminated Error 137"
    assert any(e.startswith("HookFailed") and e.endswith("3: no") for e in rig.events())


def test_a_pre_stop_hook_that_hangs_ends_with_the_grace_period(rig):
    main = shell("sleep 600", lifecycle={"preStop": run("sleep 600")})
    rig.add_pod(main=main, metadata={"finalizers": ["example.com/hold"]})
    rig.delete_pod(query="gracePeriodSeconds=1")
    assert rig.wait_for_end() == "terminated Error 137"
