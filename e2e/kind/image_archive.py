"""Makes an image out of files of this machine, with no engine and no registry."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from e2e.kind import commands

PATH = f"/usr/local/sbin:/usr/local/bin:{commands.SYSTEM_PATH}"

# Go programs need it even where ldd calls them statically linked.
_LOADER = Path("/lib64/ld-linux-x86-64.so.2")


def copy(source: Path, root: Path, target: str | Path | None = None) -> None:
    """Copies a file into an image's root, by default to the path that it has here."""
    destination = root / Path(target or source).relative_to("/")
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def copy_libraries(programs: Iterable[Path], root: Path) -> None:
    # It fails for a static program, which needs nothing.
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False)
    for library in {_LOADER, *map(Path, re.findall(r"=> (/\S+)", listing.stdout))}:
        copy(library, root)


def write(root: Path, name: str, archive: Path, entrypoint: Sequence[str] = ()) -> None:
    """Writes a one-layer image, as `docker save` would."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.NamedTemporaryFile(dir=archive.parent) as layer,
        tarfile.open(archive, "w") as tar,
    ):
        pack(root, Path(layer.name))
        digest = hashlib.sha256(layer.read()).hexdigest()
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": [f"PATH={PATH}"], "Entrypoint": list(entrypoint)},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
        for member, document in (("config.json", config), ("manifest.json", manifest)):
            content = json.dumps(document).encode()
            header = tarfile.TarInfo(member)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
        tar.add(layer.name, "layer.tar")


def pack(root: Path, archive: Path) -> None:
    commands.run("tar", "--create", "--numeric-owner", "--file", archive, "--directory", root, ".")
