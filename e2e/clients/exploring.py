"""Explores a program that uses a public launcher."""

import json
import sys
from collections.abc import Collection
from pathlib import Path

from test_support import command_line

_QUIET = {
    "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
    "SCARF_ANALYTICS": "false",
    "OTEL_SDK_DISABLED": "true",
}


def findings(program: str, only: Collection[str], folder: Path) -> list[tuple[str, str]]:
    """Returns the rule and the fault of each finding."""
    (folder / "launch.py").write_text(program)
    flags = ["--pairs=0", "--time_limit=30m", f"--faults={','.join(only)}", "--output=json"]
    variables = {**_QUIET, "AIRFLOW_HOME": "~/airflow-under-test"}
    with command_line.started(
        "explore", *flags, "--", sys.executable, "launch.py", cwd=folder, env=variables
    ) as process:
        out, err = process.communicate()
    assert process.returncode in (0, 1), err
    found = json.loads(out)["findings"]
    return [(each["rule"], each["message"].partition(" Fault: ")[2]) for each in found]
