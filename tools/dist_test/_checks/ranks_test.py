"""Ray's count of GPUs. The launchers' counts are in `launch_test.py`."""

import pytest
import yaml

from dist_test._cli import main
from test_support import checked, workloads

WARNING = "warning ranks-per-gpu"


def ray_job(told, limits):
    job = workloads.ray_job()
    (group,) = job["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    group["rayStartParams"] = {} if told is None else {"num-gpus": told}
    group["template"]["spec"]["containers"][0]["resources"] = {"limits": limits}
    return job


@pytest.mark.parametrize(
    ("told", "limits", "expected"),
    [
        ("8", {"nvidia.com/gpu": 4}, WARNING),
        ("1", {"nvidia.com/gpu": 4}, WARNING),
        ("1", {}, WARNING),
        ("4", {"nvidia.com/gpu": 4}, ""),
        (None, {"nvidia.com/gpu": 4}, ""),
        ("0", {}, ""),
        ("1", {"nvidia.com/mig-1g.5gb": 1}, ""),
        ("$GPUS", {"nvidia.com/gpu": 4}, ""),
    ],
)
def test_num_gpus_is_held_against_the_container(told, limits, expected):
    assert checked.verdict(ray_job(told, limits)) == expected


@pytest.mark.parametrize(("told", "expected"), [("8", WARNING), ("4", "")])
def test_so_it_is_in_a_cluster_without_a_job(told, expected):
    job = ray_job(told, {"nvidia.com/gpu": 4})
    cluster = job | {"kind": "RayCluster", "spec": job["spec"]["rayClusterSpec"]}
    assert checked.verdict(cluster) == expected


def test_so_it_is_in_a_script():
    assert checked.verdict(*checked.indexed("ray start --num-gpus 2 --block", gpus=1)) == WARNING


def test_the_finding_is_at_the_parameter(tmp_path, capsys):
    (path := tmp_path / "job.yaml").write_text(yaml.safe_dump(ray_job("1", {})))
    main.PROGRAM.main(["check", str(path)])
    line = [each.strip() for each in path.read_text().splitlines()].index("num-gpus: '1'") + 1
    assert f"job.yaml:{line}: Ray is told of 1 GPU" in capsys.readouterr().out
