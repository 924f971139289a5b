"""Records the real server's answers, for the hermetic tests to replay."""

import argparse
import concurrent.futures
import contextlib
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from e2e.conformance import catalog, differences, recordings, running
from e2e.conformance.case import Case
from e2e.conformance.session import Transcript
from test_support import control_plane

_CASES_AT_ONCE = 4


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m e2e.conformance.record", description=__doc__)
    parser.add_argument("prefix", nargs="*", help="of case ids: kinds, kinds.pods, ...; or all")
    parser.add_argument("--new", action="store_true", help="only cases that have no recording")
    parser.add_argument(
        "--kubeconfig",
        type=Path,
        help="of a running `python -m test_support.control_plane`, to save starting one",
    )
    options = parser.parse_args()
    cases = [c for c in catalog.all_cases() if c.id.startswith(tuple(options.prefix) or "")]
    if not cases:
        parser.error("no case matches; is its file in the area's index.py?")
    files = {case.file: recordings.load(recordings.path_of(case.file)) for case in cases}
    if options.new:
        cases = [case for case in cases if case.name not in files[case.file]]
    with contextlib.ExitStack() as stack:
        kubeconfig = (
            options.kubeconfig or stack.enter_context(control_plane.RealControlPlane()).kubeconfig
        )
        transcripts = _record(cases, kubeconfig)
    for case, transcript in transcripts.items():
        files[case.file][case.name] = transcript
    for file, recorded in files.items():
        _save(file, recorded)
    print(f"Recorded {len(transcripts)} of {len(cases)} cases.")
    return 0 if len(transcripts) == len(cases) else 1


def _record(cases: Sequence[Case], kubeconfig: Path) -> dict[Case, Transcript]:
    pool = concurrent.futures.ThreadPoolExecutor(_CASES_AT_ONCE)
    try:
        transcripts = pool.map(lambda case: _run_twice(case, kubeconfig), cases)
        return {case: found for case, found in zip(cases, transcripts, strict=True) if found}
    finally:
        pool.shutdown(cancel_futures=True)


def _run_twice(case: Case, kubeconfig: Path) -> Transcript | None:
    """Returns the case's answers, if the real server agrees with itself about them."""
    try:
        first, second = running.on_real(case, kubeconfig), running.on_real(case, kubeconfig)
    except Exception:
        print(f"{case.id} raised:\n{traceback.format_exc(limit=-3)}", file=sys.stderr)
        return None
    if found := differences.between(first, second):
        described = differences.describe(found, "once", "then")
        print(f"{case.id} is unstable; wait, or use pick=:\n{described}\n", file=sys.stderr)
        return None
    return first


def _save(file: str, recorded: Mapping[str, Transcript]) -> None:
    """Writes the recordings in the order of the cases, without those of removed ones."""
    names = [case.name for case in catalog.all_cases() if case.file == file]
    kept = {name: recorded[name] for name in names if name in recorded}
    recordings.save(recordings.path_of(file), kept)


if __name__ == "__main__":
    sys.exit(main())
