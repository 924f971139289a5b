"""Prepares for a command whose Python is to be fast-forwarded, in whatever environment it has."""

import json
import os
import shutil
from pathlib import Path

from dist_test._fast_forward import startup, waits


class Command:
    """The first Python program that starts with `variables` gets the cluster's clock.

    When that ends or runs another program, the clock follows wall time until the next one starts.

    Args:
        folder: A folder to make, which must last as long as the command.
        time_limit: In seconds of the cluster's time, or None for the default.
        simulates_network: As in the scheduler's `Settings`, and so is `hurry_after`.
    """

    def __init__(
        self,
        folder: Path,
        kubeconfig: Path,
        time_limit: float | None,
        *,
        simulates_network: bool = False,
        hurry_after: float | None = None,
    ) -> None:
        self._folder = folder
        folder.mkdir()
        source = Path(startup.__file__).absolute()
        shutil.copyfile(source, folder / "sitecustomize.py")
        options = {
            "package": str(source.parent.parent),
            "kubeconfig": str(kubeconfig),
            "time_limit": time_limit,
            "settings": {"simulates_network": simulates_network, "hurry_after": hurry_after},
        }
        (folder / "options.json").write_text(json.dumps(options))

    @property
    def variables(self) -> dict[str, str]:
        path = [str(self._folder), os.environ.get("PYTHONPATH")]
        return {"PYTHONPATH": os.pathsep.join(filter(None, path))}

    @property
    def has_started(self) -> bool:
        """Whether any Python program has had the clock, or has said why it cannot."""
        return (self._folder / "started").exists()

    @property
    def ended_at(self) -> float | None:
        """The cluster's time when the latest program gave the clock back, if it exited in order."""
        file = self._folder / "ended"
        microseconds = file.read_text() if file.exists() else ""
        return int(microseconds) / waits.MICROSECONDS if microseconds else None

    @property
    def why_it_was_ended(self) -> str:
        """Says where a program was waiting when it reached the time limit, if one did."""
        file = self._folder / "gave-up"
        return file.read_text(errors="replace") if file.exists() else ""
