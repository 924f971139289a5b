import concurrent.futures
import datetime
import io
import json
import sys
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies

from _dist_test_formats import documents
from _dist_test_formats.errors import FormatError
from dist_test._kinds import kind
from dist_test._manifest import loading, overrides, templates
from test_support import kubectl, properties

JOB = """\
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: train
  labels: {app.kubernetes.io/name: a}
spec:
  tfReplicaSpecs:
    Ps:
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry:5000/trainer:v1
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry:5000/trainer:v1
"""
MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
MAP_START = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n"


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="job.yaml"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        return name

    return write


def test_every_way_to_hold_objects_gives_the_same(save, monkeypatch):
    job = loading.load(save(JOB)).objects[0]
    both = [MAP, job]
    as_list = json.dumps({"apiVersion": "v1", "kind": "List", "items": both})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(as_list.encode("utf-16"))))
    for spec in [
        both,
        "-",
        Path(save(as_list, "list.json")),
        save(json.dumps(both), "array.json"),
        save(f"# Note.\n---\n{json.dumps(MAP)}\n---\n---\n{JOB}...\n", "documents.yaml"),
        loading.load(both),
    ]:
        assert list(loading.load(spec).objects) == both


def test_items_of_a_typed_list_take_its_kind():
    listed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": MAP["metadata"]}]}
    assert loading.load(listed).objects == (MAP,)


@pytest.mark.parametrize(
    ("field", "line"),
    [
        ("", 1),
        ("metadata.labels.app.kubernetes.io/name", 5),
        ("spec.tfReplicaSpecs[Worker].replicas", 15),
        ("spec.tfReplicaSpecs.Worker.template.spec.containers[0].image", 20),
        ("spec.tfReplicaSpecs.Worker.absent", 14),
    ],
)
def test_a_field_leads_to_its_line(save, field, line):
    assert loading.load(save(JOB)).locate(0, field) == f"job.yaml:{line}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nothing.\n", "job.yaml: it holds no objects"),
        ("just words", "job.yaml:1: expected a Kubernetes object"),
        (JOB.replace("kind:", "Kind:"), "job.yaml:1: `kind` is missing; is 'Kind' meant"),
        (JOB.replace("name: train", "name: 123"), "job.yaml:4: metadata.name: .*in quotes"),
        (JOB.replace("  name: train\n", ""), "job.yaml:3: metadata: `name` is missing"),
        ("apiVersion: v1\nkind: Pod\nmetadata: []", "job.yaml:3: metadata: expected"),
        (JOB.replace("replicas: 2", "replicas: {{ n }}"), "job.yaml:15: .*give it parameters"),
    ],
)
def test_a_bad_file_names_its_line(save, text, message):
    with pytest.raises(FormatError, match=message):
        loading.load(save(text))


def test_what_is_not_a_file_is_explained(save):
    save(JOB)
    for spec, message in [
        ("job.yml", r"No such file or directory; did you mean job.yaml\?"),
        (".", "no kustomization.yaml"),
        (JOB, "a spec is a path or a dict"),
        ("a" * 5000, "too long"),
        ({**MAP, "data": {"day": datetime.date(2024, 1, 1)}}, "data.day: JSON cannot hold a date"),
    ]:
        with pytest.raises(FormatError, match=message):
            loading.load(spec)


def test_a_repeated_key_is_a_warning(save):
    manifest = loading.load(save(MAP_START + "  a: one\n  a: two\n"))
    assert manifest.objects[0]["data"] == {"a": "two"}
    assert manifest.warnings == (
        "job.yaml:6: data.a: this key is given twice, and the last one counts",
    )


def test_an_exported_job_loses_what_the_server_gave_it():
    labels = {"job-name": "old", "batch.kubernetes.io/controller-uid": "1", "team": "ml"}
    exported = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "old", "uid": "1", "resourceVersion": "9", "ownerReferences": [{}]},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
        "status": {"succeeded": 1},
    }
    assert loading.load(exported).objects[0] == {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "old"},
        "spec": {"template": {"metadata": {"labels": {"team": "ml"}}}},
    }
    assert "job-name" in labels


def test_an_export_of_everything_leaves_out_what_will_be_made_again():
    def exported(kind, uid, spec, **metadata):
        return {
            **MAP,
            "kind": kind,
            "metadata": {"name": "a", "uid": uid, **metadata},
            "spec": spec,
        }

    service = exported("Service", "1", {"clusterIP": "10.0.0.9", "ports": [{"nodePort": 30001}]})
    owner = exported("ReplicationController", "2", {})
    pod = exported("Pod", "3", {"nodeName": "node-7"}, ownerReferences=[{"uid": "2"}])
    objects = loading.load([pod, service, owner]).objects
    assert [(obj["kind"], obj["spec"]) for obj in objects] == [
        ("Service", {"ports": [{}]}),
        ("ReplicationController", {}),
    ]
    assert loading.load(pod).objects[0]["spec"] == {}


def test_a_plain_manifest_keeps_its_braces(save):
    manifest = loading.load(save(MAP_START + "  a: '{{ .Name }} ${#items[@]} {% x'\n"))
    assert manifest.objects[0]["data"]["a"] == "{{ .Name }} ${#items[@]} {% x"


def test_a_template_renders_with_includes_and_shell_lengths(save):
    save("  b: '{{ tag }}'\n", "part.yaml")
    text = MAP_START + "  a: '${#x[@]} {{ range(n)|join }} #}'\n{% include 'part.yaml' %}"
    manifest = loading.load(save(text), {"tag": "1.10", "n": "3", "tga": ""})
    assert manifest.objects[0]["data"] == {"a": "${#x[@]} 012 #}", "b": "1.10"}
    assert manifest.warnings == ("job.yaml: the parameter 'tga' is not used",)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{{ tag }}", r"j2:5: the parameter 'tag' has no value; give it with --param tag=VALUE"),
        ("{{ tag", r"j2:5: invalid template"),
        ("{{ 1 / 0 }}", r"j2:5: cannot render the template: division by zero"),
        ("{{ ''.__class__ }}", r"j2:5: .*unsafe"),
        ("{% include '../job.yaml' %}", r"j2:5: cannot include"),
        ("{% include 'job.yaml.j2' %}", r"recursion"),
        ("{{ 'a' * 10**10 }}", r"j2:5: .*limit of 256 MiB"),
        ("{{ 'a' | center(10**9) }}", r"j2:5: .*limit of 256 MiB"),
        ("{{ range(10**8) | list | length }}", r"limit of .*256 MiB"),
        ("{% for a in range(9999) %}{{ 'a' * 9999 }}{% endfor %}", r"limit of 16 MiB"),
    ],
)
def test_a_template_stays_in_its_sandbox(save, line, message):
    save(JOB)
    with pytest.raises(FormatError, match=message):
        loading.load(save(f"{MAP_START}  a: {line}\n", "in/job.yaml.j2"))


@pytest.mark.parametrize(
    "line",
    [
        "{{ 9 ** (9 ** 9) }}",
        "{% set r = range(999) %}" + "{% for a in r %}" * 4 + "{% endfor %}" * 4,
    ],
)
def test_a_template_that_computes_for_ever_is_ended(tmp_path, line):
    with pytest.raises(FormatError, match=r"limit of 0\.5 seconds"):
        templates.render(line, "job.yaml.j2", tmp_path, {}, cpu_seconds=0.5)


def test_a_parameter_may_be_any_object_and_any_thread_may_render(save):
    spec = save(MAP_START + "  a: '{{ double(2) }}'\n")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        loaded = pool.map(lambda n: loading.load(spec, {"double": lambda x: x * n}), range(8))
    assert [one.objects[0]["data"]["a"] for one in loaded] == [str(2 * n) for n in range(8)]


def test_overrides_change_a_plain_manifest(save):
    plain = loading.load([MAP, *loading.load(save(JOB)).objects])
    changes = overrides.Overrides(
        namespace="lab",
        images={"registry:5000/trainer": "other:v2"},
        replicas={"ps": 0, "WORKER": 5},
        literals={"settings": {"steps": 10}},
    )
    settings, job = loading.load(plain, changes=changes).objects
    assert (settings["data"], job["metadata"]["namespace"]) == ({"steps": "10"}, "lab")
    template = {"spec": {"containers": [{"name": "tensorflow", "image": "other:v2"}]}}
    assert job["spec"]["tfReplicaSpecs"] == {"Worker": {"replicas": 5, "template": template}}
    assert plain.objects[0] == MAP


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": {"trainer": "x"}}, "no image 'trainer'"),
        ({"replicas": {"workers": 1}}, r"no role 'workers'; did you mean 'Worker'\?"),
        ({"literals": {"settings": {"a": 1}}}, "no ConfigMap 'settings'"),
    ],
)
def test_an_override_that_matches_nothing_is_an_error(save, changes, message):
    with pytest.raises(FormatError, match=message):
        loading.load(save(JOB), changes=overrides.Overrides(**changes))


@pytest.fixture
def overlay(save, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", kubectl.environment(tmp_path / "none")["PATH"])
    Path("elsewhere.yaml").write_text(JOB, encoding="utf-16", newline="\r\n")
    save("name=from-env\nkept=yes\n", "base/settings.env")
    Path("base/job.yaml").symlink_to("../elsewhere.yaml")
    base = """
        resources: [job.yaml]
        configMapGenerator: [{name: settings, envs: [settings.env], literals: [steps=1]}]
        replacements:
          - source: {kind: ConfigMap, name: settings, fieldPath: data.name}
            targets: [{select: {kind: TFJob}, fieldPaths: [metadata.name]}]
    """
    save(base, "base/kustomization.yaml")
    images = "[{name: 'registry:5000/trainer', newName: released}]"
    save(f"{{resources: [../base], namespace: one, images: {images}}}", "prod/kustomization.yaml")
    return "prod"


def test_a_kustomize_folder_is_built(overlay):
    settings, job = loading.load(f"{overlay}/kustomization.yaml").objects
    assert settings["data"] == {"name": "from-env", "kept": "yes", "steps": "1"}
    assert (job["metadata"]["name"], job["metadata"]["namespace"]) == ("from-env", "one")
    assert "released:v1" in json.dumps(job)


def test_overrides_reach_the_build_and_not_the_files(overlay, tmp_path):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    changes = overrides.Overrides(
        namespace="two",
        images={"registry:5000/trainer": "mine:v9"},
        replicas={"worker": 7},
        literals={"settings": {"name": "mine", "steps": '"a=b"'}},
    )
    settings, job = loading.load(overlay, changes=changes).objects
    assert settings["data"] == {"name": "mine", "kept": "yes", "steps": '"a=b"'}
    assert (job["metadata"]["name"], job["metadata"]["namespace"]) == ("mine", "two")
    worker = job["spec"]["tfReplicaSpecs"]["Worker"]
    assert worker["replicas"] == 7
    assert worker["template"]["spec"]["containers"][0]["image"] == "mine:v9"
    assert files() == before


def test_a_failed_build_speaks_of_the_real_files(overlay, monkeypatch):
    Path("base/job.yaml").unlink()
    with pytest.raises(
        FormatError, match=r"prod: kustomize cannot build it: .*job\.yaml"
    ) as caught:
        loading.load(overlay)
    assert "/dist-test-" not in str(caught.value)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(FormatError, match="needs kubectl or kustomize on PATH"):
        loading.load(overlay)


TEXT = strategies.text() | strategies.sampled_from(["y", "1e3", "0o7", "~", "<<", " a\n", "a\r\n"])
VALUES = strategies.recursive(
    strategies.none() | strategies.booleans() | strategies.integers(-(2**63), 2**63) | TEXT,
    lambda inner: strategies.lists(inner, max_size=3) | strategies.dictionaries(TEXT, inner),
    max_leaves=8,
)


@properties.seeded()
@hypothesis.given(VALUES)
def test_saved_text_reads_back_as_the_same_objects(value):
    manifest = loading.load({**MAP, "spec": value})
    for text in (manifest.text, json.dumps(manifest.objects[0])):
        assert [node.value for node in documents.parse(text, "f")] == [{**MAP, "spec": value}]


@properties.seeded()
@hypothesis.given(
    strategies.sampled_from(["List", "Job", "JobSet", "TrainJob", "Namespace", "ConfigMap"]),
    strategies.dictionaries(
        strategies.sampled_from(["apiVersion", "metadata", "items", "spec", "data", "subjects"]),
        VALUES | strategies.just({"name": "a", "uid": "1", "annotations": None}),
    ),
)
def test_an_object_of_any_shape_is_read_or_refused(kind, fields):
    changes = overrides.Overrides(namespace="lab", replicas={"a": 1})
    try:
        manifest = loading.load({**MAP, "kind": kind, **fields}, changes=changes)
    except FormatError as error:
        assert error.source == "<object>"  # noqa: PT017
    else:
        assert manifest.objects[0]["metadata"]["namespace"] == "lab"


def test_a_kind_of_another_group_is_not_scaled_as_its_namesake():
    volcano = kind.JobKind("batch.volcano.sh/v1alpha1", "Job", roles_field="spec.tasks")
    job = {"apiVersion": volcano.api_version, "kind": "Job", "metadata": {"name": "train"}}
    job["spec"] = {"tasks": [{"name": "worker", "replicas": 1}]}
    (scaled,) = loading.load(
        job, None, overrides.Overrides(replicas={"worker": 4}), [volcano]
    ).objects
    assert scaled["spec"] == {"tasks": [{"name": "worker", "replicas": 4}]}
    with pytest.raises(FormatError, match="train"):
        loading.load(job, None, overrides.Overrides(replicas={"train": 4}))


def test_a_kind_is_not_cluster_scoped_for_its_name():
    metadata = {"name": "class", "namespace": "prod"}
    obj = {"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "ClusterClass", "metadata": metadata}
    (moved,) = loading.load(obj, None, overrides.Overrides(namespace="n")).objects
    assert moved["metadata"]["namespace"] == "n"
