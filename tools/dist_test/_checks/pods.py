"""A manifest's jobs as the checks see them: a few pods of each role, with what each one runs."""

import base64
import contextlib
import dataclasses
import functools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from dist_test._api import objects, quantities
from dist_test._checks import calls, shell
from dist_test._checks.expansion import Variables
from dist_test._checks.findings import OWN_ADDRESS, UNKNOWN, Spot, Word
from dist_test._kinds import kind
from dist_test._values import Object

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")

GPUS = ("nvidia.com/gpu", "amd.com/gpu")
_LONGEST_VALUE = 1 << 20
_FIRST_PODS = 8


class PodSet(Protocol):
    """The pods of one role, as its controller would make them."""

    @property
    def role(self) -> str: ...

    @property
    def count(self) -> int: ...

    @property
    def at_once(self) -> int: ...

    @property
    def in_a_row(self) -> int:
        """How many consecutive pods belong to one batch Job."""

    def pod(self, number: int, /) -> Object: ...


class Place(NamedTuple):
    """Tells one pod from all others."""

    pod_set: PodSet
    number: int


@dataclasses.dataclass(eq=False)
class Workload:
    """An object of the manifest that has pods.

    Attributes:
        kind: None if it is no job, as a Deployment is not.
        is_partial: Its pods may have more to them than is known here.
        neighbours: The manifest's objects, and those that controllers make for them.
    """

    index: int
    obj: Object
    kind: kind.JobKind | None
    pod_sets: Sequence[PodSet]
    is_partial: bool
    neighbours: Sequence[Object]

    @property
    def is_whole(self) -> bool:
        """Whether it is a whole job, as an operator's is. Several batch Jobs may make one."""
        return bool(self.kind and self.kind.controller)

    @functools.cached_property
    def pods(self) -> list["Pod"]:
        """A sample of each role: its first few pods, its last, and where its first Job ends."""
        return [
            Pod(self, each, number)
            for each in self.pod_sets
            for number in sorted(
                {*range(_FIRST_PODS), each.in_a_row - 1, each.in_a_row, each.count - 1}
            )
            if 0 <= number < each.count
        ]

    def find(self, kind_name: str, name: str) -> Object | None:
        """Returns a neighbour in its namespace."""
        return self._by_name.get((kind_name, name))

    @functools.cached_property
    def _by_name(self) -> Mapping[tuple[str, str], Object]:
        own = objects.namespace(self.obj)
        return {
            (obj["kind"], objects.name(obj)): obj
            for obj in self.neighbours
            if not own or objects.namespace(obj) in ("", own)
        }


@dataclasses.dataclass(eq=False)
class Pod:
    workload: Workload
    pod_set: PodSet
    number: int

    @functools.cached_property
    def obj(self) -> Object:
        return self.pod_set.pod(self.number)

    @property
    def place(self) -> Place:
        return Place(self.pod_set, self.number)

    @property
    def spec(self) -> Object:
        return objects.mapping(self.obj, "spec")

    @property
    def hostname(self) -> str:
        is_another = self.spec.get("hostNetwork") or self.spec.get("setHostnameAsFQDN")
        return UNKNOWN if is_another else self.dns_name or UNKNOWN

    @property
    def dns_name(self) -> str:
        """What stands before its subdomain; "" if its name is generated."""
        return objects.text(self.spec, "hostname") or objects.name(self.obj)

    @property
    def subdomain(self) -> str:
        return objects.text(self.spec, "subdomain")

    @property
    def title(self) -> str:
        return f"{self.pod_set.role or 'pod'}-{self.number}"

    @functools.cached_property
    def containers(self) -> list["Container"]:
        return [
            Container(self, spec, is_init=key == "initContainers")
            for key in ("initContainers", "containers")
            for spec in objects.items(self.spec, key)
        ]

    def volume(self, mount: Object) -> Object:
        volumes = objects.items(self.spec, "volumes")
        return next((each for each in volumes if each.get("name") == mount.get("name")), {})


@dataclasses.dataclass(eq=False)
class Container:
    pod: Pod
    spec: Object
    is_init: bool

    @property
    def name(self) -> str:
        return objects.text(self.spec, "name")

    @property
    def gpus(self) -> int:
        sides = objects.mapping(self.spec, "resources")
        amounts = objects.mapping(sides, "requests") | objects.mapping(sides, "limits")
        return int(sum(quantities.parse(amounts.get(name)) for name in GPUS))

    @property
    def written(self) -> list[str]:
        """Its command and arguments, before anything is expanded."""
        given = (self.spec.get(key) for key in ("command", "args"))
        return [str(word) for words in given if isinstance(words, list) for word in words]

    @functools.cached_property
    def env(self) -> Variables:
        """What the kubelet gives it, which is all that `$(NAME)` can refer to."""
        env = self.env_from()
        for entry in objects.items(self.spec, "env"):
            name, source = objects.text(entry, "name"), objects.mapping(entry, "valueFrom")
            value = self._from(source) if source else expand(objects.text(entry, "value"), env)
            env.values[name] = Word(value, Spot("name", name))
        env.exported = set(env.values)
        return env

    def env_from(self) -> Variables:
        """Returns the variables of `envFrom`, which are set before those of `env`."""
        env = Variables({}, set(), self.pod.workload.is_partial)
        for source in objects.items(self.spec, "envFrom"):
            if (data := self._data(source, "configMapRef", "secretRef")) is None:
                env.forget_all()
            for key, value in (data or {}).items():
                env.values[objects.text(source, "prefix") + key] = Word(value, Spot(key, value))
        return env

    @functools.cached_property
    def words(self) -> list[Word]:
        return [Word(expand(text, self.env), Spot(None, text)) for text in self.written]

    @functools.cached_property
    def trace(self) -> calls.Trace:
        """With no `command`, the image's entrypoint is taken to run the arguments."""
        if not self.words or (not self.spec.get("command") and self.words[0].text.startswith("-")):
            return calls.Trace()
        env = self.env.copy()
        env.values.setdefault("HOSTNAME", Word(self.pod.hostname))
        env.exported.add("HOSTNAME")
        folder = objects.text(self.spec, "workingDir")
        return shell.follow(calls.Call(self.words, env), self.files, folder)

    @functools.cached_property
    def files(self) -> dict[str, Word]:
        """The mounted files whose content the manifest has, by path."""
        found = {}
        for mount in objects.items(self.spec, "volumeMounts"):
            for path, word in self.files_in(self.pod.volume(mount)):
                below = posixpath.relpath(path, objects.text(mount, "subPath") or ".")
                if not below.startswith(".."):
                    whole = posixpath.join(objects.text(mount, "mountPath"), below)
                    found[posixpath.normpath(whole)] = word
        return found

    def files_in(self, volume: Object) -> Iterator[tuple[str, Word]]:
        for source in [volume, *objects.items(volume, "projected", "sources")]:
            data = self._data(source, "configMap", "secret") or {}
            items = objects.items(source, "configMap", "items") + objects.items(
                source, "secret", "items"
            )
            paths = {objects.text(item, "key"): objects.text(item, "path") for item in items}
            for key, text in data.items():
                if path := paths.get(key) if paths else key:
                    yield path, Word(text, Spot(key, text))

    def _data(self, source: Object, config_map: str, secret: str) -> dict[str, str] | None:
        """Returns the content of the ConfigMap or Secret that one of these keys refers to."""
        is_secret = secret in source
        reference = objects.mapping(source, secret if is_secret else config_map)
        name = objects.text(reference, "name") or objects.text(reference, "secretName")
        obj = self.pod.workload.find("Secret" if is_secret else "ConfigMap", name)
        if obj is None:
            return None
        data = {key: str(value) for key, value in objects.mapping(obj, "data").items()}
        for key in data if is_secret else ():
            with contextlib.suppress(ValueError):
                data[key] = base64.b64decode(data[key]).decode()
        return data | {key: str(value) for key, value in objects.mapping(obj, "stringData").items()}

    def _from(self, source: Object) -> str:
        if path := objects.text(source, "fieldRef", "fieldPath"):
            return self._field(path)
        key = next((each.get("key") for each in source.values() if isinstance(each, dict)), "")
        return (self._data(source, "configMapKeyRef", "secretKeyRef") or {}).get(str(key), UNKNOWN)

    def _field(self, path: str) -> str:
        pod = self.pod.obj
        if marks := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
            # A webhook or a newer controller may add more.
            return objects.text(pod, "metadata", *marks.groups()) or UNKNOWN
        known = {
            "metadata.name": objects.name(pod),
            "metadata.namespace": objects.namespace(self.pod.workload.obj),
            "status.podIP": OWN_ADDRESS,
        }
        return known.get(path) or UNKNOWN


def expand(text: str, env: Variables) -> str:
    """Replaces `$(NAME)` as the kubelet does, which leaves an unknown one as it is."""

    def replace(found: re.Match[str]) -> str:
        if found[1] is None:
            return "$"
        if found[1] in env.values:
            return env.values[found[1]].text[: _LONGEST_VALUE // (text.count("$(") or 1)]
        return UNKNOWN if _is_variable(found[1]) and _may_be_set(found[1], env) else found[0]

    return _REFERENCE.sub(replace, text)


def left_unexpanded(text: str, env: Variables) -> list[str]:
    """Returns each NAME whose `$(NAME)` the kubelet surely cannot fill in."""
    names = (found[1] or "" for found in _REFERENCE.finditer(text))
    return [n for n in names if _is_variable(n) and n not in env.values and not _may_be_set(n, env)]


def _is_variable(name: str) -> bool:
    """Tells `$(NAME)` from a shell's `$(command)`."""
    return bool(re.fullmatch(r"[A-Z_][A-Z0-9_]*", name))


def _may_be_set(name: str, env: Variables) -> bool:
    """The kubelet also sets variables for each Service of the namespace."""
    return env.is_open or bool(re.search(r"_SERVICE_(HOST|PORT)|_PORT_\d+_", name))
