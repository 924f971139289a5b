"""Checks what a container takes from the ConfigMaps of its own manifest."""

import posixpath
import re
from collections.abc import Iterator

from dist_test._api import objects
from dist_test._checks import calls, exit_codes, launchers, pods, shell_options
from dist_test._checks.findings import UNKNOWN, Mistake, Spot, Word, shown
from dist_test._values import Object

_USUAL_MODE = 0o644
_RUNS_NO_FILE = ("chmod", "chown", "ls", "echo", "test", "[")


def check(container: pods.Container) -> Iterator[Mistake]:
    for entry in objects.items(container.spec, "env"):
        reference = objects.mapping(entry, "valueFrom", "configMapKeyRef")
        yield from _key(reference, objects.text(reference, "key"), container)
    for folder, source in _mounted(container):
        for item in objects.items(source, "items"):
            yield from _key(source, objects.text(item, "key"), container)
        if container.spec.get("command"):  # Else the image's entrypoint decides what is run.
            yield from _missing_scripts(folder, source, container)
            yield from _unrunnable_scripts(folder, source, container)


def _mounted(container: pods.Container) -> Iterator[tuple[str, Object]]:
    """Yields each folder that holds one ConfigMap and nothing else, with the volume's source."""
    mounts = objects.items(container.spec, "volumeMounts")
    paths = [posixpath.normpath(objects.text(mount, "mountPath")) for mount in mounts]
    for mount, path in zip(mounts, paths, strict=True):
        source = objects.mapping(container.pod.volume(mount), "configMap")
        is_whole = not mount.get("subPath") and not mount.get("subPathExpr")
        if source and is_whole and not any(other.startswith(f"{path}/") for other in paths):
            yield path, source


def _keys(reference: Object, container: pods.Container) -> list[str]:
    """A ConfigMap that is empty, or is not in the manifest, is filled elsewhere."""
    found = container.pod.workload.find("ConfigMap", objects.text(reference, "name")) or {}
    return [*objects.mapping(found, "data"), *objects.mapping(found, "binaryData")]


def _key(reference: Object, key: str, container: pods.Container) -> Iterator[Mistake]:
    """Only a warning, as the kubelet tries again, and something else may yet add the key."""
    keys = _keys(reference, container)
    if keys and key not in keys and not reference.get("optional"):
        reason = f"ConfigMap {reference['name']} has no key {key}, so the pod cannot start."
        remedy = f"Add it, or use one of: {shown(', '.join(keys))}."
        yield Mistake("missing-key", reason, remedy, Spot("key", key))


def _missing_scripts(folder: str, source: Object, container: pods.Container) -> Iterator[Mistake]:
    keys = _keys(source, container)
    names = [objects.text(item, "path") for item in objects.items(source, "items")] or keys
    for call in container.trace.calls if keys else ():
        script = _script_of(call)
        parent, name = posixpath.split(script.text)
        is_there = name in ("", ".") or any(each.partition("/")[0] == name for each in names)
        if call.is_certain and parent == folder and UNKNOWN not in name and not is_there:
            reason = f"there is no {shown(script.text)}: ConfigMap {source['name']} lacks it."
            remedy = f"Add it, or run one of: {shown(', '.join(names))}."
            is_last = call is container.trace.calls[-1]  # A script may go on after a failure.
            # The other launchers may run it on other pods, which have their own files.
            is_here = launchers.name_of(call)[0] in ("", "torchrun", "accelerate")
            is_certain = is_last and is_here and exit_codes.is_needed(container.trace, call)
            yield Mistake("script-file", reason, remedy, script.spot, is_certain)


def _has_a_fallback(call: calls.Call, trace: calls.Trace) -> bool:
    """Tells whether another program may get the file, as in `./a.sh || bash a.sh`."""
    return any(
        call.program in map(calls.program_of, other.words[1:])
        for other in (*trace.followed, *trace.calls)
        if not other.is_certain and other.site != call.site and other.program not in _RUNS_NO_FILE
    )


def _script_of(call: calls.Call) -> Word:
    """Returns the file that a call runs."""
    rest = call.words
    if launchers.name_of(call)[0]:
        rest = launchers.options_of(call).rest
    elif call.is_python or call.program in calls.SHELLS:
        options, rest = shell_options.split(call.words[1:])
        if "s" in options and not call.is_python:  # It reads its script from its input.
            rest = ()
    return rest[0] if rest and not re.search(r"[\s*?[{]", rest[0].text) else Word("")


def _unrunnable_scripts(
    folder: str, source: Object, container: pods.Container
) -> Iterator[Mistake]:
    modes = [item.get("mode") for item in objects.items(source, "items")]
    modes.append(source.get("defaultMode", _USUAL_MODE))
    may_run = any(isinstance(mode, int) and mode & 0o111 for mode in modes)
    trace = container.trace
    for call in trace.followed:
        path = call.words[0]
        script = container.files.get(path.text)
        if not script or not call.is_certain or posixpath.dirname(path.text) != folder:
            continue
        if not may_run:
            reason = f"{path.text} is not executable, and chmod cannot change a ConfigMap's file."
            remedy = "Set `defaultMode: 0755` on the volume, or pass the file to its interpreter."
        elif re.match(r"#!(?!.*env +-S).*\r\n", script.text):
            reason = f"{path.text} has Windows line ends, so its `#!` line names no program."
            remedy = "Save it with LF line ends."
        else:
            continue
        is_last = not call.is_in_shell or any(
            last.words[0].spot.key == script.spot.key for last in trace.calls[-1:]
        )
        if not _has_a_fallback(call, trace):
            is_certain = is_last and exit_codes.is_needed(trace, call)
            yield Mistake("script-file", reason, remedy, path.spot, is_certain)
