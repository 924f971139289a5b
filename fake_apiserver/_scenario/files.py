"""Reads scenarios from YAML or JSON."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path

from _dist_test_formats import documents, durations, records
from _dist_test_formats.documents import Node
from fake_apiserver._scenario import model, readers, reply_files, rule_files
from fake_apiserver._scenario.faults import ApiFault

_VERSION = 1


def load(path: str | os.PathLike[str]) -> model.Scenario:
    """Reads a scenario file, or raises `FormatError` with the file, line and key."""
    root = documents.read_one(path)
    folder = Path(path).absolute().parent
    by_key: dict[str, readers.Reader] = {
        "rules": readers.list_of(rule_files.read),
        "replies": readers.list_of(reply_files.read),
        "nodes": readers.list_of(_nodes),
        "quotas": readers.list_of(_quota),
        "queues": readers.list_of(_queue),
        "objects": readers.list_of(lambda node: node),  # Only a cluster can judge them.
        "namespace": readers.text,
        "snapshot": readers.of_type(model.Snapshot),
        "faults": readers.list_of(_fault),
        "shortages": readers.list_of(_shortage),
        "deletions": readers.list_of(_deletion),
        "run_time": readers.duration,
        "images": readers.list_of(lambda node: _image(node, folder)),
        "schedulers": readers.list_of(readers.text),
        "max_processes": readers.of_type(int),
        "isolate_pods": readers.of_type(bool),
        "nccl_on_gloo": readers.of_type(bool),
        "seed": readers.of_type(int),
    }
    # The version comes first: a later one's keys would be reported as misspelt.
    version = records.entries(root).get("version")
    if version is not None and records.read(int, version) != _VERSION:
        raise version.error(f"this dist-test reads only version {_VERSION}")
    children = records.entries(root, ["version", *by_key])
    if children.pop("version", None) is None:
        raise root.error(f"the key 'version' is missing; start the file with `version: {_VERSION}`")
    if "nodes" in children and children["nodes"].value == []:
        raise children["nodes"].error("it is empty; for a cluster with no nodes, write `count: 0`")
    return readers.build(model.Scenario, root, children, by_key)


def _nodes(node: Node) -> model.Nodes:
    by_key = {
        **dict.fromkeys(("name", "cpu", "memory"), readers.text),
        **dict.fromkeys(("count", "gpus", "pods"), readers.of_type(int)),
        **dict.fromkeys(("resources", "labels"), readers.texts),
        "taints": readers.list_of(readers.text),
        "members": _members,
    }
    return readers.record(model.Nodes, node, by_key)


def _members(node: Node) -> dict[str, model.Member]:
    by_key = dict.fromkeys(("labels", "used"), readers.texts)
    return {
        name: model.Member() if child.value is None else readers.record(model.Member, child, by_key)
        for name, child in records.entries(node).items()
    }


def _quota(node: Node) -> model.Quota:
    def hard(child: Node) -> Mapping[str, str | float]:
        return model.Quota(readers.texts(child)).hard

    return readers.record(
        model.Quota, node, {"hard": hard, "namespace": readers.text, "name": readers.text}
    )


def _queue(node: Node) -> model.Queue:
    def quota(child: Node) -> Mapping[str, str | float]:
        return model.Queue("any", quota=readers.texts(child)).quota

    def duration(child: Node) -> float:
        return durations.parse(child.value)

    by_key = {"name": readers.text, "quota": quota, "times": readers.of_type(int)}
    by_key |= dict.fromkeys(("full_for", "preempt_after", "back_after"), duration)
    return readers.record(model.Queue, node, by_key)


def _shortage(node: Node) -> model.Shortage:
    by_key = {"lasts": readers.duration, "skip": readers.of_type(int)}
    return readers.record(model.Shortage, node, by_key)


def _deletion(node: Node) -> model.Deletion:
    by_key = {"after": readers.duration, "skip": readers.of_type(int)}
    by_key |= dict.fromkeys(("resource", "name"), readers.text)
    return readers.record(model.Deletion, node, by_key)


def _fault(node: Node) -> ApiFault:
    """Reads a fault, where `times: always` stands for Python's None."""
    times = records.entries(node).get("times")
    if times is None or times.value not in (None, "always"):
        return records.read(ApiFault, node)
    others = {key: child for key, child in node.children.items() if child is not times}
    fault = records.read(ApiFault, dataclasses.replace(node, children=others))
    return dataclasses.replace(fault, times=None)


def _image(node: Node, folder: Path) -> model.Image:
    def path(child: Node) -> str:
        return os.path.normpath(folder / os.path.expanduser(readers.text(child)))  # noqa: PTH111 (never raises)

    def paths(child: Node) -> dict[str, str]:
        return {inside: path(outside) for inside, outside in records.entries(child).items()}

    by_key = {
        "image": readers.text,
        "command": readers.words,
        "args": readers.words,
        "env": readers.texts,
    }
    return readers.record(model.Image, node, {**by_key, "workdir": path, "paths": paths})
