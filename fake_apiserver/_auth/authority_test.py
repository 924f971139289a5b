"""What the comparison with the real server leaves out: time, the job kinds, and our own API."""

import json
import subprocess
import sys

import pytest
import yaml

import fake_apiserver
from fake_apiserver._server import request_log
from test_support import command_line, kubectl, raw_client, training_jobs, workloads

PODS, ROLES = training_jobs.path("pods"), training_jobs.path("roles")
ACCOUNTS = training_jobs.path("serviceaccounts")
RBAC = "rbac.authorization.k8s.io/v1"
READ_PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
ROLE = {"apiVersion": RBAC, "kind": "Role", "metadata": {"name": "reader"}, "rules": [READ_PODS]}
BINDING = {
    "apiVersion": RBAC,
    "kind": "RoleBinding",
    "metadata": {"name": "reader"},
    "roleRef": {"kind": "Role", "name": "reader"},
    "subjects": [{"kind": "ServiceAccount", "name": "app"}],
}


@pytest.fixture
def fake():
    with fake_apiserver.FakeCluster(simulated_time=True) as started:
        yield started


@pytest.fixture
def admin(fake):
    return raw_client.RawClient(fake.kubeconfig)


@pytest.fixture
def manifest(tmp_path):
    def write(*objects):
        (tmp_path / "rbac.yaml").write_text(yaml.safe_dump_all(objects))
        return tmp_path / "rbac.yaml"

    return write


def client_for(fake, account="app", **grants):
    return raw_client.RawClient(fake.kubeconfig_for(account, **grants))


def code_with(admin, token):
    return admin.request("GET", "/api", headers={"Authorization": f"Bearer {token}"}).code


def token_of(admin, **spec):
    return admin.call("POST", f"{ACCOUNTS}/default/token", {"spec": spec})["status"]["token"]


def test_a_cluster_with_only_the_admin_loads_no_authorizer():
    script = (
        "import sys, fake_apiserver; from test_support import raw_client\n"
        "with fake_apiserver.FakeCluster() as fake:\n"
        f"    raw_client.RawClient(fake.kubeconfig).call('GET', {PODS!r})\n"
        "print('fake_apiserver._auth.authority' in sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], env=command_line.environment())
    assert loaded == b"False\n"


def test_a_requested_token_expires_by_the_clusters_clock(fake, admin):
    token, lasting = token_of(admin, expirationSeconds=600), client_for(fake)
    fake.advance("10m")
    assert code_with(admin, token) == 200
    fake.advance("2m")
    assert code_with(admin, token) == 401
    fake.advance("9000h")
    assert lasting.request("GET", "/api").code == 200


def test_a_token_ends_with_its_account_or_its_bound_object(fake, admin):
    admin.call("POST", training_jobs.path("secrets"), workloads.secret("tie"))
    plain, bound = (
        token_of(admin),
        token_of(admin, boundObjectRef={"kind": "Secret", "name": "tie"}),
    )
    admin.call("DELETE", training_jobs.path("secrets/tie"))
    assert [code_with(admin, plain), code_with(admin, bound)] == [200, 401]
    admin.call("DELETE", f"{ACCOUNTS}/default")
    fake.settle()  # A new account of that name comes.
    assert code_with(admin, plain) == 401


def test_another_clusters_token_is_refused(admin):
    with fake_apiserver.FakeCluster(operator=False) as other:
        assert code_with(admin, token_of(raw_client.RawClient(other.kubeconfig))) == 401


def test_a_kubeconfig_can_impersonate(fake, tmp_path):
    config = json.loads(fake.kubeconfig.read_text())
    config["users"][0]["user"] |= {"as": "jo", "as-groups": ["a", "b"]}
    (tmp_path / "config").write_text(json.dumps(config))
    assert "[a b system:authenticated]" in kubectl.run(tmp_path / "config", "auth", "whoami").stdout
    assert fake.requests[-1].user == "jo"


def test_edit_reads_training_jobs_through_kueue_but_cannot_create_one(fake):
    editor, jobs = client_for(fake, role="edit"), training_jobs.path("pytorchjobs")
    assert editor.request("GET", jobs).code == 200
    assert editor.request("POST", jobs, workloads.pytorch_job()).code == 403
    assert editor.request("POST", training_jobs.path("jobs"), workloads.batch_job()).code == 201
    assert editor.request("GET", "/api/v1/pods").code == 403


def test_a_manifest_can_add_to_a_built_in_role(fake, manifest):
    labels = {"rbac.authorization.k8s.io/aggregate-to-edit": "true"}
    rule = {"apiGroups": ["kubeflow.org"], "resources": ["*"], "verbs": ["create"]}
    part = ROLE | {"kind": "ClusterRole", "metadata": {"name": "a", "labels": labels}}
    user = client_for(fake, rbac=manifest(part | {"rules": [rule]}), role="admin")
    assert user.request("POST", training_jobs.path("tfjobs"), workloads.tf_job()).code == 201


def test_roles_that_gather_one_another_come_to_rest(fake, admin):
    for name in "abc":
        role = {"metadata": {"name": name, "labels": {"ring": "1"}}}
        role["rules"] = [READ_PODS | {"resourceNames": [name]}]
        role["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": {"ring": "1"}}]}
        admin.call("POST", f"/apis/{RBAC}/clusterroles", role)
    fake.settle()
    assert client_for(fake, role="a").request("GET", PODS).code == 403


def test_a_manifest_gives_only_its_roles_in_the_accounts_namespace(fake, admin, manifest):
    file = manifest(workloads.pod(), {"kind": "List", "items": [ROLE, BINDING]})
    client_for(fake, "ml/app", rbac=file)
    user = client_for(fake, "ml/app", rbac=file)  # Again, which changes nothing.
    assert user.call("GET", "/api/v1/namespaces/ml/pods")["items"] == []
    assert user.request("GET", PODS).code == 403
    admin.call("DELETE", f"/apis/{RBAC}/namespaces/ml/rolebindings/reader")
    assert user.request("GET", "/api/v1/namespaces/ml/pods").code == 403


def test_a_scenario_can_hold_the_roles():
    with fake_apiserver.FakeCluster(fake_apiserver.Scenario(objects=[ROLE, BINDING])) as fake:
        assert client_for(fake).request("GET", PODS).code == 200


@pytest.mark.parametrize(
    ("objects", "grants", "problem"),
    [
        ([ROLE], {}, "no binding in it names the ServiceAccount default/app"),
        ([ROLE], {"role": "raeder"}, "did you mean 'reader'"),
        ([ROLE], {"cluster_role": "reader"}, "there is no ClusterRole named 'reader'"),
        ([ROLE | {"rulez": []}], {}, 'rbac.yaml:1: .*unknown field "rulez"'),
        ([ROLE | {"metadata": {}}], {}, "rbac.yaml:1: .*name"),
        ([ROLE | {"rules": [{"verbs": ["get"]}]}], {}, "at least one api group"),
        (["text"], {}, "expected a Kubernetes object"),
    ],
)
def test_wrong_grants_are_named(fake, manifest, objects, grants, problem):
    with pytest.raises(ValueError, match=problem):
        fake.kubeconfig_for("app", rbac=manifest(*objects), **grants)


@pytest.mark.parametrize("account", ["", "App", "a/b/c", "system:serviceaccount:a:b", 7])
def test_a_wrong_account_is_named(fake, account):
    with pytest.raises(ValueError, match="NAME or NAMESPACE/NAME"):
        fake.kubeconfig_for(account)


def chores(client):
    """Returns the codes of requests that need more than their paths show."""
    applying = {"Content-Type": "application/apply-patch+yaml"}
    settings = training_jobs.path("configmaps/settings?fieldManager=a")
    viewer = BINDING | {"roleRef": {"kind": "ClusterRole", "name": "view"}}
    viewer["subjects"] = [{"kind": "User", "name": "jo"}]
    answers = [
        client.request("GET", "/api"),
        client.request("GET", "/api/v1/nodes"),
        client.request("GET", "/api/v1/namespaces/kube-system/secrets"),
        client.request("PATCH", settings, workloads.config_map(), applying),
        client.request("POST", ROLES, ROLE),
        client.request("POST", training_jobs.path("rolebindings"), viewer),
        client.request("GET", PODS, headers={"Impersonate-User": "jo"}),
    ]
    return [answer.code for answer in answers]


def codes_with(manifest, rights):
    least = fake_apiserver.LeastRole("system:serviceaccount:default:app", rights)
    with fake_apiserver.FakeCluster(operator=False, run_pods=False) as fake:
        return chores(client_for(fake, rbac=manifest(*least.objects())))


def test_the_least_role_is_enough_and_has_nothing_to_spare(fake, manifest):
    codes = chores(client_for(fake, cluster_role="cluster-admin"))
    rights = fake.least_role("app").rights
    assert max(codes) < 400
    assert codes_with(manifest, rights) == codes
    for right in rights:
        assert 403 in codes_with(manifest, rights - {right}), right


def test_the_admins_least_role_is_enough(fake, admin, manifest):
    codes = chores(admin)
    assert codes_with(manifest, fake.least_role().rights) == codes


@pytest.mark.parametrize(
    ("metadata", "scopes"),
    [
        ({"name": "run"}, [None]),
        ({"generateName": "run-"}, [None]),
        ({"name": "default"}, [None, "default"]),
    ],
)
def test_rights_in_a_namespace_that_the_account_makes_are_cluster_wide(fake, metadata, scopes):
    user = client_for(fake, cluster_role="cluster-admin")
    made = user.request("POST", "/api/v1/namespaces", {"metadata": metadata})
    user.call("GET", f"/api/v1/namespaces/{made.json['metadata'].get('name', 'default')}/pods")
    roles = fake.least_role("app").objects()[::2]
    assert [role["metadata"].get("namespace") for role in roles] == scopes
    assert READ_PODS in roles[-1]["rules"]


def test_the_least_role_for_exec_has_both_verbs(fake):
    client_for(fake).request("GET", f"{PODS}/a/exec")
    assert {right.verb for right in fake.least_role("app").rights} == {"create", "get"}


def test_the_least_role_has_refused_requests_and_those_that_the_log_has_dropped(fake, monkeypatch):
    monkeypatch.setattr(request_log, "MOST_BYTES", 100)
    user = client_for(fake)
    for path in (PODS, f"{PODS}/a/log", f"{PODS}/a", f"{ACCOUNTS}/a", ACCOUNTS):
        assert user.request("GET", path).code == 403
    role, binding = yaml.safe_load_all(str(fake.least_role("app")))
    assert len(fake.requests) < 3
    assert role["rules"] == [
        {"apiGroups": [""], "resources": ["pods", "serviceaccounts"], "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
    ]
    assert binding["subjects"] == [
        {"kind": "ServiceAccount", "name": "app", "namespace": "default"}
    ]
