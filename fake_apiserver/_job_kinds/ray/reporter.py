"""Runs a submitter under `--local`, and then reports how its job has ended.

KubeRay asks the head's dashboard, which the embedded operator cannot reach. So this asks, and
leaves the answer as the container's termination message. Should that be lost, the exit code still
tells a failure: as with a simulated submitter, it is the driver's.
It runs without site-packages.

Usage: reporter.py MESSAGE_FILE COMMAND...
"""

import http
import http.client
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
_LOG_FOLLOWS = ", last available logs"  # The submitter has printed them already.
_MOST_BYTES = 4096  # Of a termination message.
_RETRIED_CODE = 143  # That of a submitter which was deleted.
_POLL_PERIOD = 1
_TIMEOUT = 120


def main(message_file: str, *command: str) -> int:
    try:
        code = subprocess.call(command)
        while (job := _ask()) and job["status"] not in _ENDED:
            time.sleep(_POLL_PERIOD)
    except (OSError, http.client.HTTPException) as error:
        sys.stderr.write(f"dist-test cannot tell how the Ray job has ended: {error}\n")
        return 1
    Path(message_file).write_bytes(_report(job, code))
    if job.get("status") == "SUCCEEDED" and not code:
        return 0
    drivers = job.get("driver_exit_code") or 1
    return drivers if 0 < drivers < 256 and drivers != _RETRIED_CODE else 1


def _ask() -> dict[str, Any]:
    """Returns nothing for a job that was never submitted."""
    connection = http.client.HTTPConnection(os.environ["RAY_DASHBOARD_ADDRESS"], timeout=_TIMEOUT)
    token = os.environ.get("RAY_AUTH_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    connection.request("GET", f"/api/jobs/{os.environ['RAY_JOB_SUBMISSION_ID']}", headers=headers)
    with connection.getresponse() as answer:
        if answer.status == http.HTTPStatus.NOT_FOUND:
            return {}
        if answer.status != http.HTTPStatus.OK:
            raise OSError(f"the dashboard answered {answer.status} {answer.reason}")
        return dict(json.load(answer))


def _report(job: dict[str, Any], code: int) -> bytes:
    message = (job.get("message") or "").partition(_LOG_FOLLOWS)[0]
    head = f"Ray job {job.get('status', 'NOT_FOUND')} (submitter's own code {code})"
    return f"{head}: {message}".encode(errors="replace")[:_MOST_BYTES]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
