"""With the `kubeconfig` fixture, nothing reaches the user's clusters. Embedded ones stand in."""

import json
import select
import socket
import subprocess
import types
from xml.etree import ElementTree

import pytest

import fake_apiserver
from test_support import command_line, kubectl

# What a user's code does as it is imported, before any fixture.
AT_IMPORT = """
import ast, asyncio, contextlib, functools, importlib.util, json, multiprocessing, os, pathlib
import socket, ssl, subprocess, sys, urllib.request
import aiohttp, kubernetes, pytest
import dist_test, fake_apiserver
from kubernetes import client, config

ast.parse = functools.cache(ast.parse)  # Each report would parse the huge client anew.
HOME, ENV = pathlib.Path.home(), dict(os.environ)
OWN = str(HOME / ".kube/config")
config.load_kube_config()
API = client.CoreV1Api()
SERVER = API.api_client.configuration.host
API.read_namespace("kube-system")  # This leaves a connection open.
CONNECTION = dist_test.connect()
ELSEWHERE = client.CoreV1Api(config.new_client_from_config("elsewhere.json"))
CREATE = "kubectl create configmap made"
if HAS_AIO := bool(importlib.util.find_spec("kubernetes.aio")):
    import kubernetes.aio

def tidy(api=API):
    api.delete_collection_namespaced_config_map("default")

def create(api):
    return api.create_namespaced_config_map("default", {"metadata": {"name": "made"}})

def run(command, **options):
    subprocess.run(command, shell=isinstance(command, str), check=True, **options)

def script(text):
    pathlib.Path("deploy.sh").write_text(text)
    return ["sh", "deploy.sh"]

def behind_proxy():
    settings = client.Configuration(host="https://cluster.invalid")
    settings.proxy, settings.no_proxy = ENV["LISTENER"], None
    return client.CoreV1Api(client.ApiClient(settings))

async def with_aiohttp():
    async with aiohttp.ClientSession() as session:
        await session.get("https://cluster.invalid/apis/batch/v1/jobs", proxy=ENV["LISTENER"])

async def with_aio():
    await kubernetes.aio.config.load_kube_config()
    async with kubernetes.aio.client.ApiClient() as api:
        await create(kubernetes.aio.client.CoreV1Api(api))

def swallowed():
    with contextlib.suppress(BaseException):
        tidy()

def retried():
    for _ in range(2):
        with contextlib.suppress(Exception):
            return tidy()
    raise AssertionError("it was retried")

def in_fork():
    child = multiprocessing.get_context("fork").Process(target=tidy)
    child.start()
    child.join()

@pytest.fixture
def tidied_after(kubeconfig):
    yield
    swallowed()
"""
PYTHON_CHILD = (
    "from kubernetes import client, config; config.load_kube_config('~/.kube/config');"
    "client.CoreV1Api().create_namespaced_config_map('default', {'metadata': {'name': 'made'}})"
)
REFUSED = {
    "client_from_import": "tidy()",
    "dist_test_from_import": "CONNECTION.request('GET', '/version')",
    "named_file": "tidy(client.CoreV1Api(config.new_client_from_config('~/.kube/config')))",
    "file_that_nothing_lists": "tidy(ELSEWHERE)",
    "exec": "kubernetes.stream.stream(ELSEWHERE.connect_get_namespaced_pod_exec, 'p', 'default')",
    "urllib": "urllib.request.urlopen(SERVER, context=ssl._create_unverified_context())",
    "raw_socket": "ssl.get_server_certificate(('localhost', int(SERVER.rpartition(':')[2])))",
    "own_pods_cluster": "socket.create_connection(('127.0.0.1', ENV['KUBERNETES_SERVICE_PORT']))",
    "proxy": "behind_proxy().list_node(_request_timeout=1)",
    "aiohttp_proxy": "asyncio.run(asyncio.wait_for(with_aiohttp(), 5))",
    "swallowed": "swallowed()",
    "replaced_by_another_error": "swallowed(); raise ValueError",
    "retried": "retried()",
    "thread_pool": "API.list_node(async_req=True).get()",
    "fork": "in_fork()",
    "teardown": "request.getfixturevalue('tidied_after')",
    "flag": "run([*CREATE.split(), f'--kubeconfig={OWN}'])",
    "flag_in_shell": "os.system(f'{CREATE} --kubeconfig elsewhere.json')",
    "server_flag": "run(f'{CREATE} -s {SERVER} --insecure-skip-tls-verify')",
    "variable": "run(CREATE, env={**ENV, 'KUBECONFIG': 'elsewhere.json'})",
    "path_in_script": "run(script(f'{CREATE} --kubeconfig \"{OWN}\"'))",
}
REDIRECTED = {
    "default_client": "create(client.CoreV1Api())",
    "asyncio_client": "asyncio.run(with_aio()) if HAS_AIO else pytest.skip('too old')",
    "kubectl": "run(CREATE)",
    "environment_from_import": "run(CREATE, env=ENV)",
    "bare_environment": "run(CREATE, env={'PATH': ENV['PATH']})",
    "tools_own_variable": "run(CREATE + ' --kubeconfig $KUBE_CONFIG_PATH --server=$KUBE_HOST')",
    "helms_variable": "run(CREATE + ' --server=$HELM_KUBEAPISERVER')",
    "home_in_script": "run(script(f'KUBECONFIG=~/.kube/config {CREATE}'))",
    "home_in_shell": "os.system(CREATE + ' --kubeconfig $HOME/.kube/config')",
    "home_in_python": f"run([sys.executable, '-c', {PYTHON_CHILD!r}])",
}
LEFT_ALONE = """
def test_second_cluster(kubeconfig):
    with fake_apiserver.FakeCluster() as other:
        create(client.CoreV1Api(config.new_client_from_config(str(other.kubeconfig))))
        run(["kubectl", "--kubeconfig", other.kubeconfig, "get", "configmap/made"])

def test_other_service(kubeconfig):
    url = json.load(open("elsewhere.json"))["clusters"][0]["cluster"]["server"]
    assert ssl.get_server_certificate(("127.0.0.1", int(url.rpartition(":")[2])))

def test_unreachable_server(kubeconfig):
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen("http://127.0.0.1:1/api/v1/pods")

def test_home(kubeconfig):
    (HOME / "input").write_text("read")
    run("cat ~/input > ~/output; echo changed > ~/notes/old")

def test_afterwards():
    API.read_namespace("kube-system")
    assert {**os.environ, "PYTEST_CURRENT_TEST": ""} == {**ENV, "PYTEST_CURRENT_TEST": ""}
    assert subprocess.check_output("echo $HOME", shell=True, text=True) == f"{HOME}\\n"
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Runs all the cases in one pytest process, for a user who has three clusters."""
    home = tmp_path_factory.mktemp("home")
    made = "cluster.request('GET', '/api/v1/namespaces/default/configmaps/made')"
    cases = REFUSED | {name: f"{code}; {made}" for name, code in REDIRECTED.items()}
    tests = [f"def test_{n}(kubeconfig, cluster, request): {code}" for n, code in cases.items()]
    (home / "user_test.py").write_text("\n".join([AT_IMPORT, *tests, LEFT_ALONE]))
    for folder in (".kube", "notes"):
        (home / folder).mkdir()
    (home / "notes/old").write_text("old")
    with (
        fake_apiserver.FakeCluster(operator=False) as own,
        fake_apiserver.FakeCluster(operator=False) as elsewhere,
        socket.create_server(("127.0.0.1", 0)) as proxy,
        socket.create_server(("127.0.0.1", 0)) as pods_cluster,
    ):
        own.write_kubeconfig(path := home / ".kube/config")
        elsewhere.write_kubeconfig(home / "elsewhere.json")
        settings, port = json.loads(path.read_text()), proxy.getsockname()[1]
        env = command_line.environment(
            **kubectl.environment(path),
            HOME=str(home),
            KUBE_CONFIG_PATH=str(path),
            KUBE_HOST=settings["clusters"][0]["cluster"]["server"],
            HELM_KUBEAPISERVER="https://127.0.0.1:1",
            LISTENER=f"http://127.0.0.1:{port}",
            KUBERNETES_SERVICE_HOST="127.0.0.1",
            KUBERNETES_SERVICE_PORT=str(pods_cluster.getsockname()[1]),
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        )
        env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
        command = [*command_line.PYTEST, "-p", "dist_test.pytest_plugin"]
        done = subprocess.run(
            [*command, "--junitxml=junit.xml", "user_test.py"],
            cwd=home,
            env=env,
            capture_output=True,
            text=True,
            check=False,
        )
        cases = ElementTree.parse(home / "junit.xml").iter("testcase")
        return types.SimpleNamespace(
            home=home,
            output=done.stdout + done.stderr,
            token=settings["users"][0]["user"]["token"],
            cases={case.get("name").removeprefix("test_"): case for case in cases},
            requests=[*own.requests, *elsewhere.requests],
            connected_to=select.select([proxy, pods_cluster], [], [], 0)[0],
        )


def problems(case):
    return "".join(each.text for each in case if each.tag in ("failure", "error"))


def test_no_request_reaches_the_users_clusters(session):
    # One at import, and one after the last fixture.
    assert [(each.verb, each.name) for each in session.requests] == [("get", "kube-system")] * 2
    assert not session.connected_to


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_redirected_fails_the_test(session, name):
    assert "That is not the test's cluster, so nothing was sent" in problems(session.cases[name])


def test_a_retry_loop_is_cut_short(session):
    assert "AssertionError: it was retried" not in problems(session.cases["retried"])


def test_reports_do_not_show_the_users_token(session):
    assert session.token not in session.output


@pytest.mark.parametrize("name", REDIRECTED)
def test_the_rest_is_redirected(session, name):
    assert problems(session.cases[name]) == ""


@pytest.mark.parametrize(
    "name", ["second_cluster", "other_service", "unreachable_server", "home", "afterwards"]
)
def test_other_traffic_is_left_alone(session, name):
    assert problems(session.cases[name]) == ""


def test_what_a_subprocess_writes_at_home_is_kept(session):
    assert (session.home / "output").read_text() == "read"
    assert (session.home / "notes/old").read_text() == "changed\n"
