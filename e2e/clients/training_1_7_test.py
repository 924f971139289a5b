"""The end-to-end tests of kubeflow-training 1.7.0 pass, as they are."""

import pytest

from e2e.clients import shipped_tests


@pytest.mark.timeout(900)
@pytest.mark.parametrize("part", range(shipped_tests.PARTS))
@pytest.mark.parametrize("scheduler", shipped_tests.SCHEDULERS)
def test_shipped_tests_pass(scheduler, part, tmp_path):
    shipped_tests.run("1.7.0", scheduler, part, tmp_path)
