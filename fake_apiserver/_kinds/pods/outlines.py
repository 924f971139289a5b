"""Reduces the specs of a job's pods to one text, so that one validation serves them all."""

import re

import orjson

from fake_apiserver._kinds.pods import admission
from fake_apiserver._machinery import names
from fake_apiserver._machinery.objects import Object

_LONGEST = 32 * 1024
_TOKEN_VOLUME = re.compile(f"{admission.TOKEN_VOLUME_PREFIX}[a-z0-9]{{5}}")
_ANY_TOKEN_VOLUME = f'"{admission.TOKEN_VOLUME_PREFIX}00000"'.encode()


def of(spec: Object) -> bytes | None:
    """Returns the JSON of a spec that is valid only if this one is, or None.

    It lacks what differs between replicas: the values of variables, which no rule looks into,
    a valid hostname, and the name that admission has made up for the token's volume.
    """
    outline = dict(spec)
    if "hostname" in outline and names.dns_label(outline.pop("hostname")):
        return None
    for key in ("initContainers", "containers"):
        if containers := spec.get(key):
            outline[key] = [_without_values(each) for each in containers]
    text = orjson.dumps(outline)
    if len(text) > _LONGEST or _ANY_TOKEN_VOLUME in text:
        return None
    last_volume = spec["volumes"][-1]["name"] if spec.get("volumes") else ""
    if _TOKEN_VOLUME.fullmatch(last_volume):
        return text.replace(f'"{last_volume}"'.encode(), _ANY_TOKEN_VOLUME)
    return text


def _without_values(container: Object) -> Object:
    if "env" not in container:
        return container
    env = [each if "valueFrom" in each else {"name": each["name"]} for each in container["env"]]
    return {**container, "env": env}
