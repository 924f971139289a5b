import contextlib

import pytest

import dist_test
from test_support import workloads
from test_support.checked import indexed, verdict

pytest_plugins = ["dist_test.pytest_plugin"]

VOLUMES = [
    {"name": "settings", "configMap": {"name": "settings"}},
    {"name": "token", "secret": {"secretName": "token"}},
    {"name": "unseen", "secret": {"secretName": "elsewhere"}},
    {"name": "scratch", "emptyDir": {}},
]
OBJECTS = [workloads.config_map(a="1"), workloads.secret(key="1")]
NON_ROOT = {"securityContext": {"runAsNonRoot": True}}


def mount(name, path, part=None):
    return {"name": name, "mountPath": path} | ({"subPath": part} if part else {})


def mounts(*each):
    return {"volumeMounts": list(each)}


def sub_path(expression, **env):
    given = [{"name": name, "value": value} for name, value in env.items()]
    return mounts({**mount("scratch", "/out"), "subPathExpr": expression}) | {"env": given}


def job(container, spec):
    made = indexed(
        ["train"], 1, job={"backoffLimit": 0}, container=container, volumes=VOLUMES, **spec
    )
    return [*OBJECTS, *made]


@pytest.mark.parametrize(
    ("starts", "container", "spec"),
    [
        (True, {"workingDir": "/app"}, {}),
        (False, {"workingDir": "app"}, {}),
        (False, {"workingDir": "~/app"}, {}),
        (False, {"securityContext": {"runAsUser": 0}}, NON_ROOT),
        (True, {"securityContext": {"runAsUser": 0, "runAsNonRoot": False}}, NON_ROOT),
        (True, {"securityContext": {"runAsUser": 1000}}, NON_ROOT),
        (True, sub_path("runs/$(RUN)", RUN="1"), {}),
        (True, sub_path("$(JOB_COMPLETION_INDEX)"), {}),
        (False, sub_path("runs/$(RUN)"), {}),
        (False, sub_path("$(RUN)", RUN="/runs/1"), {}),
        (False, sub_path("$(RUN)", RUN="runs/../1"), {}),
        (False, mounts(mount("settings", "/app"), mount("token", "/app/key", "key")), {}),
        (False, mounts(mount("token", "/app/b/key", "key"), mount("settings", "/app/")), {}),
        (True, mounts(mount("settings", "/app"), mount("token", "/app/keys")), {}),
        (True, mounts(mount("settings", "/app"), mount("token", "/apps/key", "key")), {}),
        (True, mounts(mount("settings", "/app"), mount("settings", "/app/a", "a")), {}),
        (True, mounts(mount("settings", "/app"), mount("scratch", "/app/a", "part")), {}),
        (True, mounts(mount("settings", "/app/a", "a"), mount("token", "/app/key", "key")), {}),
        (True, mounts(mount("scratch", "/app"), mount("token", "/app/key", "key")), {}),
        (
            True,
            mounts(
                mount("settings", "/app"),
                mount("scratch", "/app/b"),
                mount("token", "/app/b/key", "key"),
            ),
            {},
        ),
    ],
)
def test_it_is_an_error_where_the_kubelet_does_not_start_the_container(
    cluster, starts, container, spec
):
    manifest = job(container, spec)
    assert verdict(*manifest) == ("" if starts else "error cannot-start")
    submitted = cluster.submit(manifest)
    with contextlib.suppress(dist_test.JobError):
        submitted.wait()
    assert submitted.diagnose().succeeded == starts


def test_a_part_of_an_unseen_secret_is_likely_a_file():
    container = mounts(mount("settings", "/app"), mount("unseen", "/app/key", "key"))
    assert verdict(*job(container, {})) == "warning cannot-start"
