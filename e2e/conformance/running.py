"""Runs one case on either server."""

import traceback
from pathlib import Path

import fake_apiserver
from e2e.conformance.case import Case
from e2e.conformance.session import Session, Transcript


def on_real(case: Case, kubeconfig: Path) -> Transcript:
    with Session(kubeconfig) as session:
        # It arrives a moment after the namespace, and would race with a case that lists.
        session.wait("configmaps/kube-root-ca.crt")
        case.run(session)
    if not session.transcript:
        raise AssertionError(f"{case.id} compares nothing")
    return session.transcript


def on_fake(case: Case) -> Transcript:
    with (
        fake_apiserver.FakeCluster(run_pods=False, operator=False) as fake,
        Session(fake.kubeconfig) as session,
    ):
        try:
            case.run(session)
        except Exception:
            # The cause is most often an earlier answer, which the comparison will show.
            session.transcript.append({"step": "the case raised", "error": traceback.format_exc()})
    return session.transcript
