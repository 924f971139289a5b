"""Copies one context out of a user's kubeconfig, with another namespace in it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dist_test
from _dist_test_formats import documents

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def narrow(kubeconfig: str | None, context: str | None, namespace: str, target: Path) -> None:
    """Writes a kubeconfig that has no other context for code under test to stray into."""
    search = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(path).expanduser().absolute() for path in search.split(os.pathsep) if path]
    files = [
        (path, node.value) for path in paths if path.is_file() for node in documents.read(path)
    ]
    current = (fields.get("current-context") for _, fields in files)
    name = context or next(filter(None, current), "")
    chosen = _entry(files, "context", name) | {"namespace": namespace}
    parts = {"context": (name, chosen)}
    for kind in ("cluster", "user"):
        if chosen.get(kind):
            parts[kind] = (chosen[kind], _entry(files, kind, chosen[kind]))
    config = {f"{kind}s": [{"name": name, kind: fields}] for kind, (name, fields) in parts.items()}
    target.touch(0o600)
    target.write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": name, **config})
    )


def _entry(files: Sequence[tuple[Path, dict[str, Any]]], kind: str, name: str) -> dict[str, Any]:
    """As in kubectl, the first file to have the name wins, and paths start at that file."""
    for path, config in files:
        for entry in config.get(f"{kind}s") or ():
            if entry.get("name") == name:
                fields = dict(entry.get(kind) or {})
                fields |= {k: str(path.parent / fields[k]) for k in _PATH_KEYS if fields.get(k)}
                if "/" in (command := (fields.get("exec") or {}).get("command", "")):
                    fields["exec"] = fields["exec"] | {"command": str(path.parent / command)}
                return fields
    raise dist_test.ClusterError(f"the kubeconfig has no {kind} named {name!r}")
