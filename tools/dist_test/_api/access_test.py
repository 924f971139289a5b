"""Credentials, TLS and proxies, against stand-in servers. kubectl is asked too, where it can be."""

import base64
import concurrent.futures
import contextlib
import datetime
import json
import os
import select
import subprocess
import sys
import time
import urllib.parse

import pytest
import yaml

import dist_test
from dist_test._api import proxies, transport
from test_support import front_doors, kubectl
from test_support.front_doors import Certificate, encoded

ROOT = Certificate("root")
VERSION = "client.authentication.k8s.io/v1beta1"
ECHOED = ("authorization", "impersonate-")


def echo(request):
    headers = {name: values for name, values in request.headers.items() if name.startswith(ECHOED)}
    return 200, {"path": request.path, "client": request.client, **headers}


def accepting(*tokens):
    return lambda request: (
        echo(request) if request.authorization.removeprefix("Bearer ") in tokens else (401, {})
    )


def get(kubeconfig, **options):
    with dist_test.connect(kubeconfig, **options) as cluster:
        return cluster.request("GET", "/x")


def get_as_kubectl_does(kubeconfig):
    ours = get(kubeconfig)
    assert ours == json.loads(kubectl.run(kubeconfig, "get", "--raw", "/x").stdout)
    return ours


def credential(seconds=None, **status):
    """Returns a shell command that prints an ExecCredential which expires in so many seconds."""
    if seconds is not None:
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
        status["expirationTimestamp"] = expiry.isoformat()
    answer = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
    return f"printf %s '{json.dumps(answer)}'"


def plugin(*runs, **fields):
    """Returns a user whose plugin runs these commands in turn, and the last from then on."""
    patterns = [*range(1, len(runs)), "*"]
    cases = "".join(f"{pattern}) {run};; " for pattern, run in zip(patterns, runs, strict=True))
    script = f"cd; echo >> runs; case $(($(wc -l < runs))) in {cases} esac"
    return {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script], **fields}}


def jwt(seconds):
    claims = json.dumps({"exp": int(time.time() + seconds)}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


def python(script, *args, **options):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-c", script, *args], env=environment, **options)


class World:
    """A home folder, and servers that last as long as the test."""

    def __init__(self, home, stack):
        self.home, self._stack = home, stack

    @property
    def runs(self):
        return len((self.home / "runs").read_text())

    def serve(self, answer=echo, issuer=ROOT, host="127.0.0.1", ip=True):
        certificate = issuer and Certificate("server", issuer, ip=ip)
        port = self._stack.enter_context(front_doors.server(answer, certificate, ROOT.pem))
        return f"{'https' if issuer else 'http'}://{host}:{port}"

    def proxy(self, status=200):
        logins = []
        return f"127.0.0.1:{self._stack.enter_context(front_doors.proxy(logins, status))}", logins

    def config(self, user=None, server=None, authority=ROOT, **cluster):
        cluster = {key.replace("_", "-"): value for key, value in cluster.items()}
        cluster["server"] = server or self.serve()
        cluster.setdefault("certificate-authority-data", authority and encoded(authority.pem))
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
        }
        (path := self.home / "config").write_text(yaml.safe_dump(config))
        return path


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("KUBE"):
            monkeypatch.delenv(name)
    with contextlib.ExitStack() as stack:
        yield World(tmp_path, stack)


def test_an_intermediate_authority_is_trusted_but_not_its_siblings(world):
    middle, sibling = Certificate("middle", ROOT), Certificate("sibling", ROOT)
    get_as_kubectl_does(world.config(server=world.serve(issuer=middle), authority=middle))
    with pytest.raises(dist_test.ClusterError, match="certificate verify failed") as raised:
        get(world.config(server=world.serve(issuer=sibling), authority=middle))
    assert not transport.is_transient(raised.value)


def test_verification_can_be_skipped(world):
    get_as_kubectl_does(world.config(authority=None, insecure_skip_tls_verify=True))


def test_a_server_may_have_a_path(world):
    assert get(world.config(server=world.serve() + "/k8s/c-1/"))["path"] == "/k8s/c-1/x"


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"tokenFile": "token"}, "Bearer filed"),
        ({"tokenFile": "token", "token": "inline"}, "Bearer filed"),
        ({"tokenFile": "absent", "token": "inline"}, "Bearer inline"),
        ({"username": "me", "password": "pä:ss"}, f"Basic {encoded('me:pä:ss')}"),
        ({"token": "inline", **plugin("exit 1")}, "Bearer inline"),
    ],
)
def test_credentials_rank_as_in_kubectl(world, user, authorization):
    (world.home / "token").write_text("filed\n")
    assert get_as_kubectl_does(world.config(user))["authorization"] == [authorization]


def test_no_credentials_go_over_plain_http(world):
    assert "authorization" not in get_as_kubectl_does(world.config(server=world.serve(issuer=None)))


def test_a_user_can_impersonate_another(world):
    user = {"token": "t", "as": "jo", "as-uid": "7", "as-groups": ["a", "b"]}
    user["as-user-extra"] = {"corp.test/team": ["p", "q"]}
    assert get_as_kubectl_does(world.config(user))["impersonate-group"] == ["a", "b"]


def test_a_rotated_token_file_is_read_again(world):
    (token := world.home / "token").write_text("old")
    config = world.config({"tokenFile": "token"}, world.serve(accepting("new")))
    with dist_test.connect(config) as cluster:
        token.write_text("new")
        config.unlink()
        assert cluster.request("GET", "/x")["authorization"] == ["Bearer new"]


def test_a_token_for_another_server_is_not_picked_up(world):
    with dist_test.connect(world.config(server=world.serve(accepting("new")))) as cluster:
        world.config({"token": "new"})
        with pytest.raises(dist_test.ApiError, match="401"):
            cluster.request("GET", "/x")


def test_a_kubeconfig_can_come_through_a_pipe(world, monkeypatch):
    with subprocess.Popen(["cat", world.config()], stdout=subprocess.PIPE) as source:
        monkeypatch.setenv("KUBECONFIG", f"/dev/fd/{source.stdout.fileno()}")
        assert get(None)["authorization"] == ["Bearer t"]


def test_a_client_key_is_in_no_file_that_a_crash_would_leave(world, monkeypatch):
    me = Certificate("me", ROOT)
    user = {"client-certificate-data": encoded(me.pem), "client-key-data": encoded(me.key)}
    config = world.config(user | plugin("exit 1"))
    assert get_as_kubectl_does(config)["client"] == "me"
    (scratch := world.home / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    script = "import dist_test, os, sys; dist_test.connect(sys.argv[1]).request('GET', '/x')"
    assert python(script + "; os._exit(7)", config).wait() == 7
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("user", "cluster", "words"),
    [
        ({"auth-provider": {"name": "azure"}}, {}, "auth-provider 'azure' is not supported"),
        ({"token": "hush", "username": "me"}, {}, "both token and username"),
        ({"token": "hush\nmore"}, {}, "control character in Authorization"),
        ({"tokenFile": "absent"}, {}, "Cannot read the tokenFile .*absent: No such file"),
        ({"as-groups": ["a"]}, {}, "need `as`"),
        ({"as": "jo", "as-groups": "a"}, {}, "must hold lists"),
        ({"client-certificate-data": encoded(ROOT.pem)}, {}, "certificate and its key are not"),
        ({"client-certificate-data": "x"}, {}, "client-certificate-data is not base64"),
        (None, {"certificate_authority_data": encoded("hush")}, "is no PEM certificate"),
        (None, {"insecure_skip_tls_verify": True}, "both insecure-skip-tls-verify and"),
        (None, {"authority": None, "insecure_skip_tls_verify": "false"}, "true or false"),
        (None, {"proxy_url": "socks4://me:hush@127.0.0.1:1"}, "proxy-url names a socks4 proxy"),
        (None, {"proxy_url": "http://me:hush/@127.0.0.1:1"}, "proxy-url is not a valid URL"),
        (None, {"proxy_url": "http://me:1/hush@127.0.0.1:1"}, "proxy-url is not a valid URL"),
        (None, {"server": "https://[hush"}, "server is not a valid URL"),
        (plugin("true", apiVersion="v1alpha1"), {}, "apiVersion 'v1alpha1' is not supported"),
        (plugin("true", interactiveMode="Often"), {}, "interactiveMode is 'Often'"),
        (plugin("echo hush"), {}, "output is no ExecCredential"),
        (plugin(credential(clientKeyData="hush")), {}, "both clientCertificateData and"),
        (plugin("echo 'SSO has expired' >&2; exit 3"), {}, "status 3: SSO has expired"),
        ({"exec": "hush"}, {}, "needs a command"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(world, user, cluster, words):
    with pytest.raises(dist_test.ClusterError, match=words) as raised:
        dist_test.connect(world.config(user, **cluster))
    assert "hush" not in str(raised.value)
    assert not transport.is_transient(raised.value)


def test_a_plugin_runs_once_for_a_short_lived_token(world):
    with dist_test.connect(world.config(plugin(credential(240, token="t")))) as cluster:
        for _ in range(3):
            cluster.request("GET", "/x")
    assert world.runs == 1


def test_requests_that_are_refused_together_share_one_run(world):
    user = plugin(credential(token="old"), credential(token="new"))
    with (
        dist_test.connect(world.config(user, world.serve(accepting("new")))) as cluster,
        concurrent.futures.ThreadPoolExecutor(8) as pool,
    ):
        list(pool.map(lambda _: cluster.request("GET", "/x"), range(8)))
    assert world.runs == 2


def test_a_plugin_may_give_a_token_and_a_certificate(world):
    me = Certificate("me", ROOT)
    user = plugin(credential(token="t", clientCertificateData=me.pem, clientKeyData=me.key))
    seen = get_as_kubectl_does(world.config(user))
    assert (seen["client"], seen["authorization"]) == ("me", ["Bearer t"])


def test_a_plugins_certificate_is_replaced_when_it_expires(world):
    lives = {Certificate(name, ROOT): life for name, life in (("a", -1), ("b", -1), ("c", 3600))}
    runs = [
        credential(n, clientCertificateData=c.pem, clientKeyData=c.key) for c, n in lives.items()
    ]
    with dist_test.connect(world.config(plugin(*runs))) as cluster:
        assert [cluster.request("GET", "/x")["client"] for _ in range(3)] == ["b", "c", "c"]


def test_a_plugin_is_told_what_kubectl_tells_it(world):
    one_line = '{ echo "[$KUBERNETES_EXEC_INFO, $MINE]" | tr -d "\\n"; echo; }'
    record = f"{one_line} >> told; {credential(token='t')}"
    env = [{"name": "MINE", "value": "1"}]
    user = plugin(record, provideClusterInfo=True, interactiveMode="Never", env=env)
    (world.home / "ca.crt").write_text(ROOT.pem)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    cluster = {"tls_server_name": front_doors.SERVER_NAME, "extensions": extensions}
    get_as_kubectl_does(world.config(user, None, None, certificate_authority="ca.crt", **cluster))
    ours, theirs = map(json.loads, (world.home / "told").read_text().splitlines())
    assert ours == theirs


def test_a_prompt_is_shown_while_the_plugin_waits(world):
    user = plugin(f"printf 'Enter ABC123' >&2; cat gate; {credential(token='t')}")
    os.mkfifo(gate := world.home / "gate")
    script = "import dist_test, sys; dist_test.connect(sys.argv[1]).request('GET', '/x')"
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with python(script, world.config(user), **pipes) as process:
        with gate.open("w"):
            is_shown = select.select([process.stderr], [], [], 60)[0]
        assert is_shown
        assert process.stderr.read() == b"Enter ABC123"
    assert process.returncode == 0


def test_an_interactive_plugin_gets_the_terminal_and_needs_one(world):
    ask = f'read code; [ "$code" = 42 ] && [ -t 2 ] && {credential(token="t")}'
    config = world.config(plugin(ask, interactiveMode="Always"))
    script = "import dist_test, sys; dist_test.connect(sys.argv[1])"
    with python(script, config, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert b"standard input is not a terminal" in process.stderr.read()
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", 0) as typed, os.fdopen(terminal) as tty:
        typed.write(b"42\n")
        assert python(script, config, stdin=tty, stderr=tty).wait() == 0


@pytest.mark.parametrize("seconds", [None, -1], ids=["refused", "expired"])
def test_a_plugin_that_has_worked_is_tried_again(world, seconds):
    user = plugin(credential(seconds, token="old"), "exit 1", "exit 1", credential(token="new"))
    assert get(world.config(user, world.serve(accepting("new"))))["authorization"] == ["Bearer new"]


def test_a_plugin_that_keeps_failing_is_an_outage(world):
    user = plugin(credential(-1, token="t"), "echo 'sts: timeout' >&2; exit 1")
    with pytest.raises(dist_test.ClusterError, match="sts: timeout") as raised:
        get(world.config(user))
    assert transport.is_transient(raised.value)


def test_a_plugin_that_hangs_is_an_outage_and_ends_with_the_connection(world):
    os.mkfifo(gate := world.home / "gate")
    config = world.config(plugin(credential(-1, token="t"), "exec sleep 600 3> gate"))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        read_to_its_end = pool.submit(gate.read_text)
        with pytest.raises(dist_test.ClusterError, match="still being renewed") as raised:
            get(config, patience=0)
        assert read_to_its_end.result() == ""
    assert transport.is_transient(raised.value)


def test_the_plugin_policy_of_kuberc_holds(world):
    config = world.config(plugin(credential(token="t")))
    (kuberc := world.home / ".kube/kuberc").parent.mkdir()
    allowing = "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [command: %s]"
    for policy in ("credentialPluginPolicy: DenyAll", allowing % "aws"):
        kuberc.write_text(policy)
        with pytest.raises(dist_test.ClusterError, match="credentialPluginPolicy"):
            dist_test.connect(config)
    kuberc.write_text(allowing % "sh")
    get(config)
    assert world.runs == 1


class Issuer:
    """An OIDC issuer whose refresh tokens work once, as Dex's do."""

    def __init__(self, world, *, takes_basic=True):
        self.valid, self._takes_basic = "r", takes_basic
        self.url = world.serve(self._answer)
        self.config = {"client-id": "k", "client-secret": "s", "id-token": jwt(-60)}
        self.config |= {"refresh-token": "r", "idp-issuer-url": self.url}
        self.config["idp-certificate-authority-data"] = encoded(ROOT.pem)
        self.user = {"auth-provider": {"name": "oidc", "config": self.config}}

    def _answer(self, request):
        if request.path == "/.well-known/openid-configuration":
            return 200, {"token_endpoint": f"{self.url}/token"}
        form = dict(urllib.parse.parse_qsl(request.body))
        is_basic = request.authorization == f"Basic {encoded('k:s')}"
        if not (is_basic if self._takes_basic else form.get("client_secret") == "s"):
            return 401, {"error": "invalid_client"}
        if form["refresh_token"] != self.valid:
            return 400, {"error": "invalid_grant"}
        self.valid += "+"
        return 200, {"access_token": "a", "id_token": jwt(3600), "refresh_token": self.valid}


@pytest.mark.parametrize("takes_basic", [True, False])
def test_a_refresh_leaves_kubectl_logged_in(world, takes_basic):
    issuer = Issuer(world, takes_basic=takes_basic)
    get_as_kubectl_does(world.config(issuer.user))
    assert issuer.valid == "r+"


@pytest.mark.parametrize("has_id_token", [True, False])
@pytest.mark.parametrize("is_json", [True, False])
def test_a_refresh_changes_only_the_tokens(world, is_json, has_id_token):
    issuer = Issuer(world)
    if not has_id_token:
        del issuer.config["id-token"]
    file = world.config(issuer.user)
    expected = yaml.safe_load(file.read_text())
    file.write_text(json.dumps(expected) if is_json else f"# Zoë's\n{file.read_text()}# Keep.\n")
    file.chmod(0o640)
    (link := world.home / "link").symlink_to(file)
    token = get(link)["authorization"][0].removeprefix("Bearer ")
    saved = expected["users"][0]["user"]["auth-provider"]["config"]
    saved |= {"id-token": token, "refresh-token": "r+"}
    assert (json.loads if is_json else yaml.safe_load)(file.read_text()) == expected
    assert file.read_text().count("# ") == (0 if is_json else 2)
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o640)


def test_connections_that_start_together_refresh_once(world):
    issuer = Issuer(world)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(get, [world.config(issuer.user)] * 4))
    assert issuer.valid == "r+"


def test_no_refresh_token_is_spent_if_the_next_cannot_be_saved(world):
    issuer = Issuer(world)
    with (
        subprocess.Popen(["cat", world.config(issuer.user)], stdout=subprocess.PIPE) as source,
        pytest.raises(dist_test.ClusterError, match="not writable"),
    ):
        dist_test.connect(f"/dev/fd/{source.stdout.fileno()}")
    assert issuer.valid == "r"


def test_an_issuer_that_is_not_trusted_gets_no_token(world):
    issuer = Issuer(world)
    del issuer.config["idp-certificate-authority-data"]
    with pytest.raises(dist_test.ClusterError, match="certificate verify failed"):
        dist_test.connect(world.config(issuer.user))
    assert issuer.valid == "r"


def test_a_spent_refresh_token_asks_for_a_login(world):
    issuer = Issuer(world)
    issuer.valid = "another"
    with pytest.raises(dist_test.ClusterError, match=r"400 invalid_grant\. Log in again"):
        dist_test.connect(world.config(issuer.user))


@pytest.mark.parametrize("scheme", ["", "http://", "socks5://", "socks5h://"])
@pytest.mark.parametrize(("login", "sent"), [("", ""), ("me:p%2F%E2%82%AC@", "me:p/€")])
def test_the_environments_proxy_is_used(world, monkeypatch, scheme, login, sent):
    address, logins = world.proxy()
    monkeypatch.setenv("HTTPS_PROXY", scheme + login + address)
    get_as_kubectl_does(world.config(server=world.serve(host=front_doors.SERVER_NAME)))
    assert set(logins) == {sent}


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_url_outranks_the_environment_and_keeps_tls(world, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "*")
    address, logins = world.proxy()
    cluster = {"server": world.serve(ip=False), "proxy_url": f"{scheme}://{address}"}
    get_as_kubectl_does(world.config(tls_server_name=front_doors.SERVER_NAME, **cluster))
    with pytest.raises(dist_test.ClusterError, match="certificate verify failed"):
        get(world.config(**cluster))
    assert len(logins) == 3


def test_a_plain_http_request_carries_the_proxys_login(world):
    proxy = world.serve(lambda request: (200, request.headers), issuer=None)
    config = world.config(server="http://127.0.0.1:1", proxy_url=proxy.replace("//", "//me:pw@"))
    assert get(config)["proxy-authorization"] == [f"Basic {encoded('me:pw')}"]


@pytest.mark.parametrize(
    ("scheme", "status", "words"),
    [("http", 407, "answers 407"), ("http", 503, "answers 503"), ("socks5", 407, "refuses")],
)
def test_a_proxys_refusal_names_it_without_its_password(world, scheme, status, words):
    address, _ = world.proxy(status)
    with pytest.raises(dist_test.ClusterError, match=f"{address}.* {words}") as raised:
        get(world.config(proxy_url=f"{scheme}://me:hush@{address}"), patience=0)
    assert "hush" not in repr(raised.value)
    assert transport.is_transient(raised.value) == (status == 503)


@pytest.mark.usefixtures("world")
@pytest.mark.parametrize(
    ("no_proxy", "server", "is_direct"),
    [
        ("corp.test", "corp.test", True),
        ("corp.test", "api.corp.test:6443", True),
        ("corp.test", "notcorp.test", False),
        (".corp.test", "corp.test", False),
        ("*.corp.test", "api.corp.test", True),
        ("a.test, API.corp.test:6443", "api.corp.test:6443", True),
        ("corp.test:6443", "corp.test", False),
        ("corp.test:443", "corp.test", True),
        ("a.test,*", "corp.test", True),
        (",", "corp.test.", False),
        ("192.0.2.10:6443", "192.0.2.10:6443", True),
        ("192.0.2.1/24", "192.0.2.10", True),
        ("2.10", "192.0.2.10", False),
        ("[2001:db8::1]:6443", "[2001:db8:0::1]:6443", True),
        ("2001:db8::/32", "[2001:db8::1]", True),
        ("", "localhost", True),
        ("", "127.1.2.3", True),
        ("", "[::1]", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, no_proxy, server, is_direct):
    monkeypatch.setenv("https_proxy", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxies.from_environment(f"https://{server}") is None) == is_direct


@pytest.mark.usefixtures("world")
def test_capitals_come_first_and_other_variables_do_not_count(monkeypatch):
    for name in ("ALL_PROXY", "HTTP_PROXY"):
        monkeypatch.setenv(name, "other.test")
    assert proxies.from_environment("https://corp.test") is None
    monkeypatch.setenv("HTTPS_PROXY", "upper.test")
    monkeypatch.setenv("https_proxy", "lower.test")
    assert proxies.from_environment("https://corp.test").url == "http://upper.test"


def test_an_api_client_lends_its_headers_and_proxy_settings(world):
    from kubernetes import config

    api_client = config.new_client_from_config(str(world.config()))
    api_client.set_default_header("Impersonate-User", "jo")
    address, logins = world.proxy()
    api_client.configuration.proxy = f"http://{address}"
    for no_proxy in ("corp.test", "127.0.0.1"):
        api_client.configuration.no_proxy = no_proxy
        assert get(None, api_client=api_client)["impersonate-user"] == ["jo"]
        assert len(logins) == 1
