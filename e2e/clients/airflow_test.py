"""Airflow's KubernetesPodOperator, which reads an XCom from a sidecar and then kills that."""

import os
import traceback
import types

import pytest

import fake_apiserver
from e2e.clients import exploring
from test_support import linux_namespaces, pod_sessions


@pytest.fixture(scope="module")
def operator_class(tmp_path_factory):
    """Airflow reads its settings when it is imported."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AIRFLOW", "OTEL_"))]:
            patch.delenv(name)
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        patch.setenv("AIRFLOW__USAGE_DATA_COLLECTION__ENABLED", "false")
        patch.setenv("SCARF_ANALYTICS", "false")
        patch.setenv("OTEL_SDK_DISABLED", "true")
        from airflow.providers.cncf.kubernetes.operators import pod

        yield pod.KubernetesPodOperator


def run_task(operator_class, fake, script):
    """Returns the task's result, and the phase in which it left its pod."""
    task = operator_class(
        task_id="train",
        name="train",
        random_name_suffix=False,
        namespace="default",
        image="trainer",
        cmds=["sh", "-c", script],
        do_xcom_push=True,
        on_finish_action="keep_pod",
        kubernetes_conn_id=None,
        in_cluster=False,
        config_file=str(fake.kubeconfig),
    )
    instance = types.SimpleNamespace(dag_id="demo", task_id="train", map_index=-1, try_number=1)
    instance.xcom_push = lambda key, value: None
    result = task.execute({"ti": instance, "run_id": "first", "dag": None})
    return result, pod_sessions.Pods(fake).wait("train", "Succeeded", "Failed")


def test_the_xcom_of_a_real_process(operator_class):
    linux_namespaces.require()
    script = """echo "{\\"sum\\": $((20 + 22))}" > /airflow/xcom/return.json"""
    with fake_apiserver.FakeCluster(local=True, operator=False) as fake:
        assert run_task(operator_class, fake, script) == ({"sum": 42}, "Succeeded")


def test_a_scripted_xcom(operator_class):
    with fake_apiserver.FakeCluster(operator=False) as fake:
        fake.reply("*/airflow/xcom/return.json*", stdout='{"loss": 0.1}')
        assert run_task(operator_class, fake, "train") == ({"loss": 0.1}, "Succeeded")


def test_an_unscripted_xcom_fails_the_task(operator_class):
    with (
        fake_apiserver.FakeCluster(operator=False) as fake,
        pytest.raises(Exception, match="Pod train returned a failure") as caught,
    ):
        run_task(operator_class, fake, "train")
    shown = "".join(traceback.format_exception(caught.value))
    assert "no reply to the command `if [ -s /airflow/xcom/return.json ]" in shown


def test_explore_finds_the_pod_that_a_lost_reply_leaves(tmp_path):
    program = """
import types
from airflow.providers.cncf.kubernetes.operators import pod

task = pod.KubernetesPodOperator(
    task_id="train", namespace="default", image="trainer", kubernetes_conn_id=None, in_cluster=False
)
instance = types.SimpleNamespace(dag_id="demo", task_id="train", map_index=-1, try_number=1)
instance.xcom_push = lambda key, value: None
task.execute({"ti": instance, "run_id": "first", "dag": None})
"""
    assert exploring.findings(program, ["lost_reply"], tmp_path) == [
        ("no_abandoned_job", "the 1st `create pods` loses its reply.")
    ]
