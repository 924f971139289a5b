"""`dist-test suite`, with one test for each of its cases."""

import contextlib
import io
import json
import secrets

import pytest

from dist_test._cli import main
from dist_test._suites import catalog
from e2e.kind import environment

pytest_plugins = ["e2e.on_kind.fixtures"]
pytestmark = pytest.mark.timeout(1500)  # The first test waits for all.

_MAY_BE_SKIPPED = "gang_scheduling"  # kind comes with no gang scheduler.


@pytest.fixture(scope="module")
def results(request, artifacts):
    """Runs the selected cases in one command, so that they overlap."""
    names = [
        item.callspec.params["name"] for item in request.session.items if item.path == request.path
    ]
    params = f"--params=namespace=suites-{secrets.token_hex(4)},image={environment.image()}"
    flags = [f"--kubeconfig={environment.kubeconfig()}", f"--artifacts_path={artifacts}", params]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main.PROGRAM.main(["suite", *names, *flags, "--output=json"])
    return {result["name"]: result for result in json.loads(output.getvalue())["results"]}


@pytest.mark.parametrize("name", [case.id for case in catalog.CASES])
def test_case(name, results):
    result = results[name]
    if result["outcome"] == "skipped" and name.startswith(_MAY_BE_SKIPPED):
        pytest.skip(result["message"])
    assert result["outcome"] == "passed", f"{result['message']}\nSee {result['artifacts']}"
    assert (result["cluster"], result["warnings"]) == ("real", [])
