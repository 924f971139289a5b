"""Spells the commands that users are told to run."""

import dataclasses
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from _dist_test_formats import temporary

_LIMIT = re.compile(r"`((?:[a-z]+_)?timeout|max_restarts)`")


@dataclasses.dataclass(frozen=True)
class CommandLines:
    """Spells commands that reach one cluster, from any folder and whatever the current context.

    Attributes:
        kubeconfigs: The files that the connection was read from, as absolute paths.
        context: The name of its context in those files.
        has_flags: The user is at the command line, where the limits of a wait are flags.
    """

    kubeconfigs: Sequence[Path] = ()
    context: str = ""
    has_flags: bool = False

    def spell(self, *words: str, namespace: str = "") -> str:
        """Returns a command of kubectl or dist-test, quoted for a shell."""
        files = os.pathsep.join(map(str, self.kubeconfigs))
        # The flag takes one file. Only the variable can list several.
        is_merged = len(self.kubeconfigs) > 1
        flags = {
            "-n": namespace,
            "--kubeconfig": "" if is_merged else files,
            "--context": self.context,
        }
        given = [word for flag in flags.items() if flag[1] for word in flag]
        return f"KUBECONFIG={shlex.quote(files)} " * is_merged + shlex.join([*words, *given])

    def aim(self, advice: str) -> str:
        """Adds the flags to each `kubectl ...` in a text, unless the cluster ends with us."""
        advice = as_flags(advice) if self.has_flags else advice
        if any(map(temporary.holds, self.kubeconfigs)):
            return advice
        return re.sub(
            "`(kubectl [^`]*)`", lambda found: f"`{self.spell(*found[1].split())}`", advice
        )


def as_flags(advice: str) -> str:
    return _LIMIT.sub(r"`--\1`", advice)
