"""docs/fidelity.md gives true counts, and lists only cases that exist."""

import re

from e2e.conformance import catalog, differences
from e2e.parity import cases

_PAGE = differences.PAGE.read_text()


def test_the_count_of_api_cases_is_true():
    stated = int(re.search(r"More than ([\d,]+) cases", _PAGE)[1].replace(",", ""))
    assert stated < len(catalog.all_cases()) < stated * 1.5


def test_the_count_of_pods_is_true():
    assert f"{len(cases.CASES)} pods" in _PAGE


def test_every_listed_case_exists():
    known = {case.id for case in catalog.all_cases()} | {f"kubelet.{name}" for name in cases.CASES}
    assert set(differences.known(_PAGE)) <= known
