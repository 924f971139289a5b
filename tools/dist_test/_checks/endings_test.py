import pytest

from test_support import checked, workloads
from test_support.checked import pytorch, verdict


def helper(script, **fields):
    return [{"name": "helper", "image": "tools", "command": ["sh", "-c", script], **fields}]


BOARD = helper("tensorboard --logdir /logs")


@pytest.mark.parametrize(
    ("expected", "options"),
    [
        ("error never-ends", {"beside": BOARD}),
        ("error never-ends", {"beside": helper("touch /a; exec tail -F /a")}),
        ("error never-ends", {"beside": helper("while true; do sync; sleep 60; done")}),
        ("error never-ends", {"initContainers": BOARD}),
        ("warning never-ends", {"beside": [{"name": "proxy", "image": "nginx:1"}]}),
        ("", {"initContainers": helper("sleep infinity", restartPolicy="Always")}),
        ("", {"beside": helper("while true; do [ -f /done ] && exit 0; sleep 1; done")}),
        ("", {"beside": helper("tensorboard --logdir /a &\nuntil [ -f /done ]; do sleep 1; done")}),
        ("", {"beside": helper("timeout 1h tensorboard --logdir /a")}),
        ("", {"beside": helper("tail -F /log | grep -m1 DONE")}),
        ("", {"beside": helper("(await /done; pkill tail) &\ntail -f /log")}),
        ("", {"beside": helper("cloud-sql-proxy --quitquitquit db")}),
        ("", {"beside": helper("tail -f /log", livenessProbe={"exec": {"command": ["busy"]}})}),
        ("", {"beside": helper("tail -F /log | python await_done.py")}),
        ("error never-ends", {"beside": helper("tail -F /log | grep loss | tee /a")}),
        ("error never-ends", {"beside": helper("jupyter lab --ip 0.0.0.0")}),
        ("error never-ends", {"beside": helper("redis-server --port 1")}),
        ("", {"initContainers": helper("jupyter lab build; jupyter server extension enable a")}),
        ("", {"initContainers": helper("jupyter notebook --generate-config")}),
        ("", {"initContainers": helper("redis-server --version; mlflow server --help")}),
        ("", {"initContainers": helper("redis-server /etc/redis.conf")}),
        ("error never-ends", {"beside": helper("sleep infinity & wait")}),
        ("error never-ends", {"beside": helper("trap exit TERM; tail -f /dev/null & wait $!")}),
        ("warning never-ends", {"beside": helper("tensorboard --logdir /a & ./watch; wait")}),
        ("", {"beside": helper("sleep infinity & ./watch & wait $!")}),
        ("error never-ends", {"beside": helper('sleep infinity & pid=$!; wait "$pid"')}),
        ("", {"beside": helper("sleep infinity & a=$!; ./watch & b=$!; wait -n $a $b; wait $b")}),
        ("", {"beside": helper("sleep infinity & ./watch & wait -n")}),
        ("", {"beside": helper("(sleep infinity &); timeout 1h sleep infinity & wait")}),
        ("", {"beside": helper("(sleep infinity & wait) & ./watch")}),
        ("", {"beside": helper("sleep infinity & ./watch || wait")}),
        ("", {"beside": helper("tail -f /log & ./watch; jobs -p | xargs kill; wait")}),
        ("", {"initContainers": helper("envoy --mode validate -c a; fluent-bit --dry-run -c a")}),
        ("", {"beside": helper("setsid -f tensorboard --logdir /a; sudo -b tail -f /log")}),
        ("", {"beside": BOARD, "shareProcessNamespace": True}),
    ],
)
def test_a_container_beside_the_trainer(expected, options):
    assert verdict(*pytorch(["train"], **options)) == expected


def test_a_pod_to_work_in_is_no_error():
    assert verdict(*pytorch(["sleep", "infinity"])) == "warning never-ends"


@pytest.mark.parametrize(
    ("expected", "job"),
    [
        ("error never-ends", workloads.batch_job()),
        ("error never-ends", workloads.job_set()),
        ("error never-ends", workloads.volcano_job()),
        ("", workloads.volcano_job(policies=[{"event": "PodFailed", "action": "CompleteJob"}])),
        ("", workloads.tf_job()),
        ("", workloads.ray_job()),
        ("", workloads.pod()),
    ],
)
def test_only_a_pod_that_the_job_waits_for_must_end(expected, job):
    assert verdict(checked.with_pods(job, ["train"], beside=BOARD)) == expected
