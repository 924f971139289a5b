"""What a pod with namespaces of its own sees, and what it leaves behind."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fake_apiserver import Image
from test_support import command_line, linux_namespaces, pod_rig
from test_support.pod_rig import container, python, shell


@pytest.fixture(autouse=True)
def _needs_namespaces():
    linux_namespaces.require()


@pytest.fixture
def rig():
    with pod_rig.start(local=True) as started:
        yield started


def mounted(path, name="v", **fields):
    return [{"name": name, "mountPath": str(path), **fields}]


SCRATCH = [{"name": "v", "emptyDir": {}}]
LOCKED_ROOT = {"securityContext": {"readOnlyRootFilesystem": True}}


def test_a_pod_has_its_own_name_interface_and_processes(rig):
    code = """
import json, os, socket
name = socket.gethostname()
socket.create_server((name, 80)).close()
seen = [name, socket.getfqdn(), socket.gethostbyname(name), socket.gethostbyname("alias")]
seen += [[each for _, each in socket.if_nameindex() if each.startswith("eth")], os.getuid()]
print(json.dumps([*seen, sorted(filter(str.isdecimal, os.listdir("/proc"))), os.openpty() > ()]))
"""
    aliases = [{"ip": "10.244.9.9", "hostnames": ["alias"]}]
    log = rig.output(python(code), hostname="w-1", subdomain="job", hostAliases=aliases)
    names = ["w-1", "w-1.job.default.svc.cluster.local", rig.status()["podIP"], "10.244.9.9"]
    assert json.loads(log) == [*names, ["eth0"], os.getuid(), ["1"], True]


@pytest.mark.parametrize("place", ["/dist-test-ckpt", "/var/lib/dist-test/ckpt", "{}/new", "{}"])
def test_a_volume_is_at_its_path_and_leaves_no_trace(rig, tmp_path, place):
    path = Path(place.format(tmp_path))
    rig.create("configmaps", "cfg", data={"run.sh": f"echo saved > {path}/model; cat {path}/*"})
    volumes = [*SCRATCH, {"name": "cfg", "configMap": {"name": "cfg"}}]
    main = shell("sh /cfg/run.sh", volumeMounts=mounted(path) + mounted("/cfg", "cfg"))
    assert rig.output(main, volumes=volumes) == "saved\n"
    assert path == tmp_path or not path.exists()
    assert not list(tmp_path.iterdir())


def test_config_and_read_only_mounts_cannot_be_written(rig):
    rig.create("configmaps", "cfg", data={"a": "1"})
    volumes = [*SCRATCH, {"name": "cfg", "configMap": {"name": "cfg"}}]
    mounts = mounted("/in", readOnly=True) + mounted("/cfg", "cfg") + mounted("/out")
    script = "for each in /in /cfg /out; do touch $each/b 2>/dev/null && echo $each; done"
    assert rig.output(shell(script, volumeMounts=mounts), volumes=volumes) == "/out\n"


@pytest.mark.parametrize(
    ("fields", "writable"),
    [
        ({"volumeMounts": mounted("/in", readOnly=True) + mounted("/out")}, "/out /app"),
        ({"volumeMounts": mounted("/out"), **LOCKED_ROOT}, "/out"),
        ({"volumeMounts": mounted("/in", "nfs")}, "/out /app"),
    ],
)
def test_the_users_folder_is_read_only_where_the_manifest_says_so(tmp_path, fields, writable):
    paths = {each: tmp_path / Path(each).name for each in ("/in", "/in/set", "/out", "/app")}
    for folder in paths.values():
        folder.mkdir()
    with pod_rig.start(local=True, images=[Image("*", paths=paths)]) as rig:
        script = f"for each in {' '.join(paths)}; do touch $each/b 2>&- && echo $each; done; true"
        volumes = [*SCRATCH, {"name": "nfs", "nfs": {"server": "a", "path": "/", "readOnly": True}}]
        assert rig.output(shell(script, **fields), volumes=volumes).split() == writable.split()


def test_files_written_beside_a_mount_reach_the_users_folder(tmp_path):
    for name in ("app", "cwd"):
        (tmp_path / name).mkdir()
    paths = {"/app": tmp_path / "app", "/results": tmp_path / "results"}
    with pod_rig.start(
        local=True, images=[Image("*", workdir=tmp_path / "cwd", paths=paths)]
    ) as rig:
        mounts = mounted("/app/a/cache") + mounted(tmp_path / "cwd" / "cache")
        script = "touch /app/one two /results/three /app/a/cache/x cache/y"
        rig.output(shell(script, volumeMounts=mounts), volumes=SCRATCH)
    left = {str(each.relative_to(tmp_path)) for each in tmp_path.rglob("*")}
    assert left == {"app", "app/one", "cwd", "cwd/two", "results", "results/three"}


@pytest.mark.parametrize("folder", ["cwd", "app"])
@pytest.mark.parametrize(
    ("path", "fields", "clash"),
    [
        ("conf.yaml", {}, "conf.yaml is not a folder"),
        ("conf.yaml/cache", {}, "conf.yaml is not a folder"),
        ("conf", {"name": "cfg", "subPath": "a"}, "conf is not a file"),
    ],
)
def test_a_mount_that_would_swallow_the_files_beside_it_is_refused(
    tmp_path, folder, path, fields, clash
):
    (tmp_path / folder / "conf").mkdir(parents=True)
    (tmp_path / folder / "conf.yaml").write_text("mine")
    inside = Path("/app") if folder == "app" else tmp_path / "cwd"
    given = {"paths": {"/app": tmp_path / "app"}} if folder == "app" else {"workdir": inside}
    with pod_rig.start(local=True, images=[Image("*", **given)]) as rig:
        rig.create("configmaps", "cfg", data={"a": "1"})
        volumes = [*SCRATCH, {"name": "cfg", "configMap": {"name": "cfg"}}]
        main = shell(f"touch {inside}/result", volumeMounts=mounted(inside / path, **fields))
        rig.add_pod(main=main, volumes=volumes)
        rig.wait_for_end()
        assert rig.container_status()["state"]["terminated"]["reason"] == "StartError"
        assert f"{inside}/{clash}" in rig.log()
        assert "mountPath" in rig.log()
    assert (tmp_path / folder / "conf.yaml").read_text() == "mine"


@pytest.mark.parametrize("path", ["cwd/link", "way-in/cache"])
def test_a_link_in_a_mount_path_costs_the_working_folder_no_files(tmp_path, path):
    (cwd := tmp_path / "cwd").mkdir()
    (cwd / "link").symlink_to("missing")
    (tmp_path / "way-in").symlink_to("cwd")
    with pod_rig.start(local=True, images=[Image("*", workdir=cwd)]) as rig:
        main = shell(f"touch result {tmp_path / path}/x", volumeMounts=mounted(tmp_path / path))
        rig.output(main, volumes=SCRATCH)
    assert {each.name for each in cwd.iterdir()} == {"link", "result"}


def test_the_end_of_one_run_leaves_the_mounts_of_another(tmp_path):
    image = Image("*", paths={"/app": tmp_path})
    script = "touch /app/cache/x; echo ready; until [ -e /app/go ]; do sleep 0.02; done; ls /app/*/"
    with pod_rig.start(local=True, images=[image]) as later:
        with pod_rig.start(local=True, images=[image]) as earlier:
            earlier.output(shell("true", volumeMounts=mounted("/app/cache")), volumes=SCRATCH)
            later.add_pod(main=shell(script, volumeMounts=mounted("/app/cache")), volumes=SCRATCH)
            later.first_line()
        (tmp_path / "go").touch()
        later.wait_for_end()
        assert later.log() == "ready\nx\n"


def test_a_volume_neither_hides_nor_endangers_the_users_programs_and_folder(tmp_path, monkeypatch):
    (tools := tmp_path / "env" / "bin").mkdir(parents=True)
    (tools / "tool").write_text("#!/bin/sh\ncat input")
    (tools / "tool").chmod(0o755)
    (project := tmp_path / "project").mkdir()
    (project / "input").write_text("read")
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    with pod_rig.start(local=True, images=[Image("*", workdir=project)]) as rig:
        script = f"rm -rf {tmp_path}/* 2>/dev/null; tool; touch output"
        assert rig.output(shell(script, volumeMounts=mounted(tmp_path)), volumes=SCRATCH) == "read"
    assert {each.name for each in project.iterdir()} == {"input", "output"}


@pytest.mark.parametrize(
    ("source", "limits", "mebibytes"),
    [(None, {}, 64), ({"sizeLimit": "200Mi"}, {}, 200), ({}, {"memory": "300Mi"}, 300)],
)
def test_shared_memory_is_the_pods_own_and_has_its_size(rig, source, limits, mebibytes):
    volumes = [{"name": "v", "emptyDir": {"medium": "Memory", **(source or {})}}]
    fields = {"volumeMounts": [] if source is None else mounted("/dev/shm")}
    fields["resources"] = {"limits": limits}
    init = container("init", **shell("touch /dev/shm/from-init", **fields))
    code = """
import os, shutil
print(shutil.disk_usage("/dev/shm").total >> 20, *os.listdir("/dev/shm"))
"""
    log = rig.output(python(code, **fields), volumes=volumes, initContainers=[init])
    assert log == f"{mebibytes} from-init\n"
    assert not Path("/dev/shm/from-init").exists()


def test_a_pod_reaches_the_api_as_an_in_cluster_client(rig):
    code = """
import json, os, ssl, urllib.request
folder = "/var/run/secrets/kubernetes.io/serviceaccount/"
token, namespace = open(folder + "token").read(), open(folder + "namespace").read()
address = "{KUBERNETES_SERVICE_HOST}:{KUBERNETES_SERVICE_PORT}".format(**os.environ)
for host in (address, "kubernetes.default.svc"):
    url = f"https://{host}/api/v1/namespaces/{namespace}/pods"
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    trust = ssl.create_default_context(cafile=folder + "ca.crt")
    print(json.load(urllib.request.urlopen(request, context=trust))["items"][0]["metadata"]["name"])
"""
    rig.fake.kubeconfig_for("viewer", role="view")
    assert rig.output(python(code), serviceAccountName="viewer") == "p\np\n"
    rig.add_pod("unbound", main=python(code))
    assert rig.wait_for_end("unbound") == "terminated Error 1"
    assert "403: Forbidden" in rig.log("unbound")
    no_token = shell("test ! -e /var/run/secrets/kubernetes.io/serviceaccount/token")
    rig.output(no_token, "q", automountServiceAccountToken=False)


def members_of(namespace):
    """Returns the live processes of a user namespace, each with its parent."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended, or is another user's.
            state, parent = (process / "stat").read_text().rpartition(")")[2].split()[:2]
            if str((process / "ns" / "user").readlink()) == namespace and state != "Z":
                found[int(process.name)] = int(parent)
    return found


@pytest.mark.parametrize("victims", ["none", "cluster", "cluster and supervisors"])
def test_no_process_or_mount_outlives_the_run(tmp_path, victims):
    main = shell("setsid sleep 600 & readlink /proc/self/ns/user; sleep 600")
    code = f"""
from test_support import pod_rig
with pod_rig.start(local=True) as rig:
    rig.add_pod(main={main!r})
    print(rig.first_line().decode(), end="", flush=True)
    input()
"""
    env = command_line.environment(TMPDIR=str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=env, text=True, **pipes) as cluster:
        namespace = cluster.stdout.readline().strip()
        assert namespace != str(Path("/proc/self/ns/user").readlink())
        members = members_of(namespace)
        assert len(members) >= 4  # The holder, the supervisor, the init and the shell.
        assert str(tmp_path) not in Path("/proc/self/mountinfo").read_text()
        if victims == "none":
            cluster.communicate("\n")
        elif "supervisors" in victims:
            cluster.send_signal(signal.SIGSTOP)
            for pid in (pid for pid, parent in members.items() if parent == cluster.pid):
                os.kill(pid, signal.SIGKILL)
        cluster.kill()
    deadline = time.monotonic() + 120  # They are not our children, so we cannot join them.
    while (left := members.keys() & members_of(namespace)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not left


def test_a_pods_namespaces_go_once_it_has_ended(rig):
    rig.add_pod(main=shell("readlink /proc/self/ns/net; sleep 600"))
    held = rig.first_line().decode().strip()

    def is_held():
        return any(
            each.is_symlink() and os.path.realpath(each).endswith(held)
            for each in Path("/proc/self/fd").iterdir()
        )

    assert is_held()
    rig.fake.end_container("default", "p")
    rig.wait_for_end()
    assert not is_held()


def test_where_the_system_forbids_namespaces_the_run_says_so(tmp_path):
    code = """
from test_support import pod_rig
with open("/proc/sys/user/max_user_namespaces", "w") as limit:  # Of our own user namespace.
    limit.write("0")
with pod_rig.start(local=True) as rig:
    print(rig.output(pod_rig.shell("echo ran")), rig.status()["podIP"], rig.events())
"""
    command = ["unshare", "--map-root-user", sys.executable, "-c", code]
    env = command_line.environment(TMPDIR=str(tmp_path))
    output = subprocess.check_output(command, env=env, text=True)
    assert output.startswith("ran\n 127.0.0.1")
    assert "no namespaces (this system forbids them: unshare: " in output


def test_a_login_shell_keeps_the_users_path(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", path := f"{tmp_path}:/usr/bin:/bin")
    assert rig.output({"command": ["sh", "-lc", "echo $PATH"]}) == f"{path}\n"


def test_temporary_files_go_with_the_pod(rig, monkeypatch):
    monkeypatch.delenv("TMPDIR", raising=False)
    assert not Path(rig.output(shell("mktemp")).strip()).exists()
