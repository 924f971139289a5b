"""Runs the pinned kubectl against one cluster."""

import os
import subprocess
from pathlib import Path

from test_support import programs


def run(
    kubeconfig: str | Path, *args: str, stdin: str = "", check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Runs kubectl, with its discovery cache beside the kubeconfig."""
    result = subprocess.run(
        [programs.path("kubectl"), *args],
        env={**os.environ, **environment(kubeconfig)},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    if check and result.returncode:
        raise AssertionError(f"kubectl {' '.join(args)} failed:\n{result.stdout}{result.stderr}")
    return result


def environment(kubeconfig: str | Path) -> dict[str, str]:
    """Returns the variables under which a plain `kubectl` is the pinned one, on this cluster."""
    programs_folder = Path(programs.path("kubectl")).parent
    return {
        "KUBECONFIG": str(kubeconfig),
        "KUBECACHEDIR": str(Path(kubeconfig).with_name("kubectl-cache")),
        "KUBERC": "off",
        "PATH": f"{programs_folder}{os.pathsep}{os.environ['PATH']}",
    }
