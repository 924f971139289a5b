"""A real torchrun job that hangs in its data loader, or loses a replica and resumes."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import dist_test
import fake_apiserver
from dist_test._cli import main

TESTDATA = Path(__file__).absolute().parent / "testdata"


@pytest.fixture(autouse=True)
def _at_the_root_with_torch(monkeypatch):
    if subprocess.call("torchrun --help > /dev/null", shell=True, env={"PATH": os.environ["PATH"]}):
        pytest.skip("there is no `torchrun` on PATH")
    monkeypatch.chdir(TESTDATA.parents[2])


def test_the_rank_that_the_others_wait_for_is_named(tmp_path):
    manifest = (TESTDATA / "resuming.yaml").read_text().replace("torchrun", "HANGS=1 torchrun")
    (spec := tmp_path / "job.yaml").write_text(manifest)
    with (
        fake_apiserver.FakeCluster(local=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        job = cluster.submit(spec)
        job.wait_for(lambda _: job.logs().count("step 4 ") == 2)
        with pytest.raises(dist_test.JobTimeout) as caught:
            job.wait(stall_timeout="5s")
    found = caught.value.diagnosis
    assert (found.culprit, found.first_failure.rank) == ("worker-0", 1)
    assert "is in the data loader at resuming.py:32, while master-0 (rank 0) waits" in found.summary
    others = [each for each in found.stacks if each.processes[0].part in ("thread", "child")]
    assert [each.place.function for each in others] == ["__getitem__"]


def test_chaos_strikes_late_enough_for_a_checkpoint(capsys):
    flags = ["--local", "--role=worker", "--expect_log=resumed from", "--output=json"]
    status = main.PROGRAM.main(["chaos", str(TESTDATA / "resuming.yaml"), *flags])
    out, err = capsys.readouterr()
    assert "once worker-0 has logged 20 of its 40 steps" in err
    assert (status, [each["outcome"] for each in json.loads(out)["results"]]) == (0, ["passed"] * 2)
