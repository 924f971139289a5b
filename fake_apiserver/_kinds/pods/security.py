"""Checks the security contexts of a pod and of its containers."""

import re
from collections.abc import Sequence

from fake_apiserver._kinds import checks
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object

_PROFILE_TYPES = ("Localhost", "RuntimeDefault", "Unconfined")
_SYSCTL_NAME = r"^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$"
_SYSCTL_LIMIT = 253
_POLICIES = {
    "fsGroupChangePolicy": ("Always", "OnRootMismatch"),
    "supplementalGroupsPolicy": ("Merge", "Strict"),
}
# In the order in which the real server reports them.
_NOT_FOR_WINDOWS = (
    *("securityContext.appArmorProfile", "securityContext.seLinuxOptions"),
    *("hostUsers", "hostPID", "hostIPC"),
    *("securityContext.seccompProfile", "securityContext.fsGroup"),
    *("securityContext.fsGroupChangePolicy", "securityContext.sysctls", "shareProcessNamespace"),
    *("securityContext.runAsUser", "securityContext.runAsGroup"),
    *("securityContext.supplementalGroups", "securityContext.supplementalGroupsPolicy"),
    "securityContext.seLinuxChangePolicy",
)
_NOT_FOR_WINDOWS_CONTAINERS = (
    *("appArmorProfile", "seLinuxOptions", "seccompProfile", "capabilities"),
    *("readOnlyRootFilesystem", "privileged", "allowPrivilegeEscalation", "procMount"),
    *("runAsUser", "runAsGroup"),
)


def check_pod(path: str, spec: Object) -> checks.Errors:
    context, path = spec["securityContext"], f"{path}.securityContext"
    yield from _ids(path, context, "fsGroup", "runAsUser", "runAsGroup")
    for group, at in checks.each(context, "supplementalGroups", path):
        yield from checks.in_range(at, group, 0, checks.MAX_INT32)
    if spec.get("shareProcessNamespace") and spec.get("hostPID"):
        detail = "ShareProcessNamespace and HostPID cannot both be enabled"
        yield fields.invalid(f"{path}.shareProcessNamespace", True, detail)
    yield from _sysctls(path, context)
    for key, choices in _POLICIES.items():
        yield from checks.one_of(f"{path}.{key}", context.get(key), choices)
    yield from _profiles(path, context)
    policy = context.get("seLinuxChangePolicy")
    yield from checks.one_of(f"{path}.seLinuxChangePolicy", policy, ["Recursive"])


def check_container(path: str, context: Object, spec: Object) -> checks.Errors:
    yield from _ids(path, context, "runAsUser", "runAsGroup")
    yield from checks.one_of(f"{path}.procMount", context.get("procMount"), ("Default", "Unmasked"))
    if context.get("procMount") == "Unmasked" and spec.get("hostUsers", True):
        detail = "`hostUsers` must be false to use `Unmasked`"
        yield fields.invalid(f"{path}.procMount", "Unmasked", detail)
    yield from _profiles(path, context)
    if context.get("allowPrivilegeEscalation", True):
        return
    conflict = "cannot set `allowPrivilegeEscalation` to false and"
    if context.get("privileged"):
        yield fields.invalid(path, _shown(context), f"{conflict} `privileged` to true")
    if "CAP_SYS_ADMIN" in context.get("capabilities", {}).get("add", ()):
        yield fields.invalid(path, _shown(context), f"{conflict} `capabilities.Add` CAP_SYS_ADMIN")


def check_user_namespace(path: str, spec: Object) -> checks.Errors:
    for key, shown in (
        ("hostNetwork", "hostNetwork"),
        ("hostPID", "HostPID"),
        ("hostIPC", "HostIPC"),
    ):
        if spec.get(key) and not spec["hostUsers"]:
            yield fields.forbidden(f"{path}.{shown}", "when `hostUsers` is false")


def check_operating_system(path: str, spec: Object) -> checks.Errors:
    """Refuses the settings of the other system."""
    for_pod: Sequence[str]
    for_containers: Sequence[str]
    if spec["os"]["name"] == "windows":
        for_pod, for_containers = _NOT_FOR_WINDOWS, _NOT_FOR_WINDOWS_CONTAINERS
        detail = "cannot be set for a windows pod"
    elif spec["os"]["name"] == "linux":
        for_pod, for_containers = ["securityContext.windowsOptions"], ["windowsOptions"]
        detail = "windows options cannot be set for a linux pod"
    else:
        return
    present = {*spec, *(f"securityContext.{key}" for key in spec["securityContext"])}
    yield from (fields.forbidden(f"{path}.{key}", detail) for key in for_pod if key in present)
    for kind in ("initContainers", "containers"):
        for container, at in checks.each(spec, kind, path):
            for key in for_containers:
                if key in container.get("securityContext", ()):
                    yield fields.forbidden(f"{at}.securityContext.{key}", detail)


def _ids(path: str, context: Object, *keys: str) -> checks.Errors:
    for key in keys:
        yield from checks.in_range(f"{path}.{key}", context.get(key), 0, checks.MAX_INT32)


def _sysctls(path: str, context: Object) -> checks.Errors:
    seen: set[str] = set()
    for sysctl, at in checks.each(context, "sysctls", path):
        name = sysctl["name"]
        if not name:
            yield fields.required(f"{at}.name")
        elif len(name) > _SYSCTL_LIMIT or not re.fullmatch(_SYSCTL_NAME, name):
            detail = f"must have at most {_SYSCTL_LIMIT} characters and match regex {_SYSCTL_NAME}"
            yield fields.invalid(f"{at}.name", name, detail)
        elif checks.is_repeat(name, seen):
            yield fields.duplicate(f"{at}.name", name)


def _profiles(path: str, context: Object) -> checks.Errors:
    for key, title in (("seccompProfile", "seccomp"), ("appArmorProfile", "AppArmor")):
        if key not in context:
            continue
        profile, at = context[key], f"{path}.{key}.localhostProfile"
        if not profile["type"]:
            yield fields.required(f"{path}.{key}.type", f"type is required when {key} is set")
        else:
            yield from checks.one_of(f"{path}.{key}.type", profile["type"], _PROFILE_TYPES)
        file, is_seccomp = profile.get("localhostProfile"), key == "seccompProfile"
        takes_no_file = (
            profile["type"] != "Localhost" if is_seccomp else profile["type"] in _PROFILE_TYPES[1:]
        )
        if takes_no_file and file is not None:
            shown = (
                checks.go_struct(profile, type="", localhostProfile=None) if is_seccomp else file
            )
            yield fields.invalid(at, shown, f"can only be set when {title} type is Localhost")
        elif profile["type"] == "Localhost" and (file is None if is_seccomp else not file):
            yield fields.required(at, f"must be set when {title} type is Localhost")
        elif is_seccomp and file:
            yield from checks.descending_path(at, file)


def _shown(context: Object) -> Object:
    keys = (
        *("Capabilities", "Privileged", "SELinuxOptions", "WindowsOptions", "RunAsUser"),
        *("RunAsGroup", "RunAsNonRoot", "ReadOnlyRootFilesystem", "AllowPrivilegeEscalation"),
        *("ProcMount", "SeccompProfile", "AppArmorProfile"),
    )
    values = {key.lower(): value for key, value in context.items()}
    if "capabilities" in values:
        values["capabilities"] = checks.go_struct(context["capabilities"], add=None, drop=None)
    return {key: values.get(key.lower()) for key in keys}
