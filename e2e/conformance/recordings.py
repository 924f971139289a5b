"""The real server's answers: one JSON file per file of cases, one line per answer."""

import json
from collections.abc import Mapping
from pathlib import Path

from e2e.conformance.session import Transcript

FOLDER = Path(__file__).with_name("testdata")
_VERSION = 1


def load(path: Path) -> dict[str, Transcript]:
    if not path.exists():
        return {}
    document = json.loads(path.read_bytes())
    if document["version"] != _VERSION:
        raise ValueError(f"{path} has version {document['version']}: record it again")
    return dict(document["cases"])


def save(path: Path, transcripts: Mapping[str, Transcript]) -> None:
    cases = (
        f"{json.dumps(name)}: [\n"
        + ",\n".join(f"  {json.dumps(step, separators=(',', ':'))}" for step in steps)
        + "\n]"
        for name, steps in transcripts.items()
    )
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'{{"version": {_VERSION}, "cases": {{\n' + ",\n".join(cases) + "\n}}\n")


def path_of(case_file: str) -> Path:
    return FOLDER / f"{case_file}.json"
