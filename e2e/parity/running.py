"""Runs cases on either kubelet, and keeps the real one's answers.

`python -m e2e.parity.running`, under the kind wrapper, records them again.
"""

import concurrent.futures
from collections.abc import Collection
from pathlib import Path

import dist_test
import fake_apiserver
from e2e.conformance import differences, recordings
from e2e.conformance.session import Transcript
from e2e.kind import environment
from e2e.parity import cases, observation

RECORDING = Path(__file__).with_name("testdata") / "kubelet.json"
RECORD_COMMAND = "python3 -m e2e.kind.wrapper -- .venv/bin/python -m e2e.parity.running"


def on_real(
    names: Collection[str] = cases.CASES,
) -> dict[str, concurrent.futures.Future[Transcript]]:
    return _observe_all(environment.kubeconfig(), names, environment.image())


def on_local() -> dict[str, concurrent.futures.Future[Transcript]]:
    with fake_apiserver.FakeCluster(local=True) as fake:
        return _observe_all(fake.kubeconfig, cases.LOCAL, "python:3")


def on_scripted(name: str) -> Transcript:
    # Without a scenario, every pod fits on a node.
    scenario = fake_apiserver.Scenario(nodes=[fake_apiserver.Nodes(count=2, cpu="2")])
    with (
        fake_apiserver.FakeCluster(scenario, simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        return observation.observe(cluster, cases.CASES[name], "python:3", is_scripted=True)


def complaint(name: str, real: Transcript, fake: Transcript) -> str:
    """Says how the fake differs, but for what docs/fidelity.md lists."""
    listed = differences.known(differences.PAGE.read_text()).get(f"kubelet.{name}", ())
    return differences.complaint(real, fake, listed)


def _observe_all(
    kubeconfig: Path, names: Collection[str], image: str
) -> dict[str, concurrent.futures.Future[Transcript]]:
    """Runs the cases at once, as they mostly wait."""
    with (
        dist_test.connect(kubeconfig) as cluster,
        concurrent.futures.ThreadPoolExecutor(len(names)) as pool,
    ):
        return {
            name: pool.submit(observation.observe, cluster, cases.CASES[name], image)
            for name in names
        }


if __name__ == "__main__":
    recordings.save(RECORDING, {name: future.result() for name, future in on_real().items()})
