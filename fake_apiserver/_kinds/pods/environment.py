"""Checks a container's variables, and the downward API that volumes share with them."""

import functools
import re
from collections.abc import Sequence

from fake_apiserver._kinds import checks
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

VOLUME_FIELDS = tuple(
    f"metadata.{key}" for key in ("annotations", "labels", "name", "namespace", "uid")
)

_VARIABLE_FIELDS = (
    *VOLUME_FIELDS[2:],
    "spec.nodeName",
    "spec.serviceAccountName",
    *(f"status.{key}" for key in ("hostIP", "hostIPs", "podIP", "podIPs")),
)
_KNOWN_FIELDS = frozenset(
    (*VOLUME_FIELDS, *_VARIABLE_FIELDS, "spec.restartPolicy", "spec.schedulerName", "status.phase")
)
_SUBSCRIPTED = re.compile(r"(.+?)\['(.*)'\]", re.DOTALL)
_RESOURCES = tuple(
    f"{side}.{name}"
    for side in ("limits", "requests")
    for name in ("cpu", "ephemeral-storage", "memory")
)
_BYTE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")
_SOURCES = ("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef")
_ONE_AT_A_TIME = "may not have more than one field specified at a time"


def check(path: str, container: Object) -> checks.Errors:
    for index, variable in enumerate(container.get("env", ())):
        name = variable["name"]
        if not name or _name_problems(name):
            yield from checks.required_name(f"{path}.env[{index}].name", name, _name_problems)
        if "valueFrom" in variable:
            yield from _value_source(f"{path}.env[{index}].valueFrom", variable)
    for source, at in checks.each(container, "envFrom", path):
        yield from checks.named(f"{at}.prefix", source.get("prefix"), _name_problems)
        references = [key for key in ("configMapRef", "secretRef") if key in source]
        for key in references:
            form = functools.partial(names.dns_subdomain, prefix=True)
            yield from checks.required_name(f"{at}.{key}.name", source[key].get("name"), form)
        if len(references) != 1:
            detail = "must specify one of: `configMapRef` or `secretRef`"
            yield fields.invalid(f"{path}.envFrom", "", _ONE_AT_A_TIME if references else detail)


def check_field_reference(path: str, reference: Object, allowed: Sequence[str]) -> checks.Errors:
    field_path, at = reference["fieldPath"], f"{path}.fieldPath"
    if not field_path:
        yield fields.required(at)
    elif why := _why_unknown(reference["apiVersion"], field_path):
        yield fields.invalid(at, field_path, f"error converting fieldPath: {why}")
    elif match := _SUBSCRIPTED.fullmatch(field_path):
        key = match[2].lower() if match[1] == "metadata.annotations" else match[2]
        yield from checks.named(path, key, names.qualified_name)
    else:
        yield from checks.one_of(at, field_path.replace("spec.host", "spec.nodeName"), allowed)


def check_resource_reference(path: str, reference: Object, *, in_volume: bool) -> checks.Errors:
    resource, divisor = reference["resource"], reference.get("divisor", "0")
    is_huge_pages = resource.startswith(("limits.hugepages-", "requests.hugepages-"))
    if in_volume and "containerName" not in reference:
        yield fields.required(f"{path}.containerName")
    elif not is_huge_pages:
        yield from checks.required_one_of(f"{path}.resource", resource, _RESOURCES)
    if divisor == "0" or not (is_huge_pages or resource in _RESOURCES):
        return
    name = "hugepages" if is_huge_pages else resource.partition(".")[2]
    if divisor not in (("1m", "1") if name == "cpu" else _BYTE_DIVISORS):
        values = "1m and 1" if name == "cpu" else ", ".join(_BYTE_DIVISORS)
        name = name.replace("ephemeral-storage", "local ephemeral storage")
        detail = f"only divisor's values {values} are supported with the {name} resource"
        yield fields.invalid(f"{path}.divisor", resource, detail)


def _name_problems(name: str) -> Sequence[str]:
    if name.isascii() and name.isprintable() and "=" not in name:
        return ()
    return [
        "a valid environment variable name must consist only of printable ASCII characters "
        "other than '='"
    ]


def _value_source(path: str, variable: Object) -> checks.Errors:
    sources = [key for key in _SOURCES if key in variable["valueFrom"]]
    for key in sources:
        reference, at = variable["valueFrom"][key], f"{path}.{key}"
        if key == "fieldRef":
            yield from check_field_reference(at, reference, _VARIABLE_FIELDS)
        elif key == "resourceFieldRef":
            yield from check_resource_reference(at, reference, in_volume=False)
        else:
            yield from checks.named(f"{at}.name", reference.get("name", ""), names.dns_subdomain)
            yield from checks.required_name(f"{at}.key", reference["key"], names.config_key)
    if not sources:
        choices = "`fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`"
        yield fields.invalid(path, "", f"must specify one of: {choices}")
    elif "value" in variable:
        yield fields.invalid(path, "", "may not be specified when `value` is not empty")
    elif len(sources) > 1:
        yield fields.invalid(path, "", _ONE_AT_A_TIME)


def _why_unknown(version: str, field_path: str) -> str:
    if version != "v1":
        return f"unsupported pod version: {version}"
    if field_path in _KNOWN_FIELDS or field_path == "spec.host":
        return ""
    if match := _SUBSCRIPTED.fullmatch(field_path):
        is_map = match[1] in ("metadata.annotations", "metadata.labels")
        return "" if is_map else f"field label does not support subscript: {field_path}"
    return f"field label not supported: {field_path}"
