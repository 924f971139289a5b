"""Gets a cluster for one run: a new one, the one that was kept, or the user's own."""

import contextlib
import dataclasses
import fcntl
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from e2e.kind import commands, interruption, providers
from e2e.kind.commands import SetupError, Word
from third_party.conda import install

DELETE_COMMAND = "python3 -m e2e.kind.wrapper --delete"


@dataclasses.dataclass(frozen=True)
class Cluster:
    kubeconfig: Path
    workload_image: str
    init_image: str | None = None
    programs: Path | None = None  # Holds a `kind`, and if need be a `docker`, for this cluster.

    def kubectl_command(self, *arguments: str) -> list[Word]:
        cache = self.kubeconfig.with_name("kubectl-cache")
        return [_kubectl(), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={cache}", *arguments]


@contextlib.contextmanager
def existing(context: str) -> Iterator[Cluster]:
    """Yields a cluster from the user's kubeconfig, whose current context is left as it is."""
    view = ("config", "view", "--minify", "--flatten", f"--context={context}")
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder, "kubeconfig"), providers.Stock.workload_image)
        cluster.kubeconfig.write_text(commands.run(_kubectl(), *view))
        yield cluster


@contextlib.contextmanager
def own(wanted: str | None, archives: Sequence[Path], *, keep: bool) -> Iterator[Cluster]:
    """Yields our kind cluster, and removes it afterwards unless it is, or was, to be kept."""
    folder = _folder()
    kept = folder / "kept"
    with _lock(wait=True):
        provider = _provider_of(folder)
        if provider and not (kept.exists() and _answers(provider)):
            _remove(folder)
            provider = None
        with _removed_unless_kept(folder, kept):
            if provider:
                commands.say("Using the cluster that was kept.")
            else:
                provider = providers.choose(folder, wanted)
                _create(provider, folder)
            if keep:
                kept.touch()
            for archive in archives:
                provider.load(archive)
            yield _cluster_of(provider)


def delete(*, if_abandoned: bool) -> None:
    """With `if_abandoned` it waits for the lock, which a killed run can hold after its pipes."""
    with _lock(wait=if_abandoned):
        if not (if_abandoned and (_folder() / "kept").exists()):
            _remove(_folder())


def _folder() -> Path:
    return install.CACHE_FOLDER / "kind-cluster"


def _kubectl() -> Path:
    return install.ensure("kubectl") / "bin/kubectl"


def _cluster_of(provider: providers.Provider) -> Cluster:
    return Cluster(
        provider.kubeconfig, provider.workload_image, provider.init_image, provider.programs
    )


def _provider_of(folder: Path) -> providers.Provider | None:
    return next((each(folder) for each in providers.ALL if (folder / each.name).exists()), None)


def _answers(provider: providers.Provider) -> bool:
    probe = _cluster_of(provider).kubectl_command("get", "--raw=/version", "--request-timeout=60s")
    return commands.succeeds(*probe)


def _create(provider: providers.Provider, folder: Path) -> None:
    commands.say(f"Creating a cluster of three nodes, with {provider.name} images...")
    started = time.monotonic()
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / provider.name).touch()
    provider.create()
    for arguments in (
        ("wait", "--for=condition=Ready", "nodes", "--all"),
        ("rollout", "status", "--namespace=kube-system", "daemonset/kube-proxy"),
        ("rollout", "status", "--namespace=kube-system", "deployment/coredns"),
    ):
        commands.run(*_cluster_of(provider).kubectl_command(*arguments, "--timeout=5m"))
    commands.say(f"The cluster is up, after {time.monotonic() - started:.0f} s.")


def _remove(folder: Path) -> None:
    if provider := _provider_of(folder):
        with interruption.ignored():
            provider.remove()
            shutil.rmtree(folder)
        commands.say("Removed the cluster.")


@contextlib.contextmanager
def _removed_unless_kept(folder: Path, kept: Path) -> Iterator[None]:
    # Should we be killed outright, this one sees its input end without a line.
    script = 'read -r _ || exec "$0" -m e2e.kind.wrapper --delete --if_abandoned'
    with subprocess.Popen(
        ["/bin/sh", "-c", script, sys.executable],
        cwd=commands.ROOT,
        stdin=subprocess.PIPE,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            if kept.exists():
                commands.say(f"Kept the cluster. Use it: export KUBECONFIG={folder}/kubeconfig")
                commands.say(f"Remove it: {DELETE_COMMAND}")
            else:
                _remove(folder)
            watchdog.communicate(b"\n")


@contextlib.contextmanager
def _lock(*, wait: bool) -> Iterator[None]:
    path = _folder().with_suffix(".lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                raise SetupError("Another run is using the cluster. End that one first.") from None
            commands.say("Waiting for another run, which is using the cluster...")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
