"""Explores a program that uses a public launcher."""

import json
import sys
from collections.abc import Collection
from pathlib import Path

from dist_test._explore import faults
from test_support import command_line

_QUIET = {
    "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
    "SCARF_ANALYTICS": "false",
    "OTEL_SDK_DISABLED": "true",
}


def findings(program: str, only: Collection[str], folder: Path) -> list[tuple[str, str]]:
    """Returns the rule and the fault of each finding."""
    (folder / "launch.py").write_text(program)
    skipped = ",".join(set(faults.NAMES) - set(only))
    flags = ["--pairs=0", "--time_limit=30m", f"--skip_faults={skipped}", "--output=json"]
    variables = {**_QUIET, "AIRFLOW_HOME": "~/airflow-under-test"}
    with command_line.started(
        "explore", *flags, "--", sys.executable, "launch.py", cwd=folder, env=variables
    ) as process:
        out, err = process.communicate()
    assert process.returncode in (0, 1), err
    found = json.loads(out)["findings"]
    return [(each["rule"], each["message"].partition(" Fault: ")[2]) for each in found]
