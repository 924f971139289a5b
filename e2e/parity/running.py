"""Runs cases on either kubelet, and keeps the real one's answers.

`python -m e2e.parity.running`, under the kind wrapper, records them again.
"""

import concurrent.futures
from pathlib import Path

import dist_test
import fake_apiserver
from e2e.conformance import differences, recordings
from e2e.conformance.session import Transcript
from e2e.kind import environment
from e2e.parity import cases, observation

RECORDING = Path(__file__).with_name("testdata") / "kubelet.json"
RECORD_COMMAND = "python3 -m e2e.kind.wrapper -- .venv/bin/python -m e2e.parity.running"


def on_real() -> dict[str, concurrent.futures.Future[Transcript]]:
    """Runs all cases at once, as they mostly wait."""
    with (
        dist_test.connect(environment.kubeconfig()) as cluster,
        concurrent.futures.ThreadPoolExecutor(len(cases.CASES)) as pool,
    ):
        return {
            name: pool.submit(observation.observe, cluster, case, environment.image())
            for name, case in cases.CASES.items()
        }


def complaint_about_fake(name: str, real: Transcript) -> str:
    """Says how the fake differs, but for what docs/fidelity.md lists."""
    # Without a scenario, every pod fits on a node.
    scenario = fake_apiserver.Scenario(nodes=[fake_apiserver.Nodes(count=2, cpu="2")])
    with (
        fake_apiserver.FakeCluster(scenario, simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        answers = observation.observe(cluster, cases.CASES[name], "python:3")
    listed = differences.known(differences.PAGE.read_text()).get(f"kubelet.{name}", ())
    return differences.complaint(real, answers, listed)


if __name__ == "__main__":
    recordings.save(RECORDING, {name: future.result() for name, future in on_real().items()})
