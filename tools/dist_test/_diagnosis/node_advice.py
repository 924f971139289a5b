"""What to try when a node does not start a pod. Its message often shows a mistake of the job's."""

import re
from collections.abc import Mapping

from dist_test._api import objects
from dist_test._values import Object

_TOO_LITTLE_MEMORY = "Raise the memory limit: nothing can start in so little. Is its unit right?"
_CORDON = "If that node rejects other pods too, take it out with `kubectl cordon`."
_PINNED = "If the pod sets `nodeName`, no scheduler checks that it fits: use a nodeSelector."

_BY_REJECTION = {
    "^OutOf|number of devices unavailable": (
        f"The node has too little free for it. {_PINNED} {_CORDON}"
    ),
    "^Node(Affinity|Ports)": _PINNED,
    "^PodOS": "No scheduler looks at `spec.os`: give the pod a nodeSelector for kubernetes.io/os.",
    "^SysctlForbidden": "Drop that sysctl, or have it added to the kubelet's allowedUnsafeSysctls.",
    "^AppArmor": "Drop the pod's AppArmor profile, or select nodes that have it.",
    "Allocate failed": (
        f"This is the node's device or its plugin, not the job: tell its admin. {_CORDON}"
    ),
}
_BY_MOUNT_ERROR = {
    "Multi-Attach error": (
        "A ReadWriteOnce claim serves one node at a time. If the pods must run together, use a "
        "ReadWriteMany claim, or a claim for each; if the other pod is left over, delete it."
    ),
    "hostPath type check failed": (
        "Correct the hostPath's `path` or `type`, or select nodes that have it."
    ),
    "registered CSI drivers": "Check the CSI driver's name, and that its pod runs on that node.",
    # The token's volume is in memory, and no larger than the pod's limit.
    "kube-api-access-.*no space left": _TOO_LITTLE_MEMORY,
}
_BY_SANDBOX_ERROR = {
    "construct FQDN": "Drop `setHostnameAsFQDN`, or shorten the name of the job or its namespace.",
    "OOM-killed": _TOO_LITTLE_MEMORY,
    "/proc/sys/": "Correct that entry of `securityContext.sysctls`.",
    "hostUsers": "Drop `hostUsers: false`, or select nodes that have user namespaces.",
}
_BY_START_ERROR = {
    "Cwd must be an absolute path": "Begin `workingDir` with a slash.",
    "contains? nul|null byte": "A variable cannot hold binary data: mount its Secret as a file.",
    "error mounting .*not a directory": (
        "A file cannot be mounted over a folder, nor a folder over a file. To have one inside "
        "the folder of a ConfigMap or Secret, join them in a `projected` volume."
    ),
    "error mounting .*read-only file system": (
        "A mount inside a read-only volume needs a folder that is there already. Move the mount."
    ),
    "error mounting|does not fit its mountPath": "Check that volume's `mountPath` and `subPath`.",
    "chdir to cwd|init: mkdir ": "Check that `workingDir` is a folder which the user may enter.",
    "OOM-killed": _TOO_LITTLE_MEMORY,
    "nvidia-container-cli": "Check the node's NVIDIA driver, and that it suits the image's CUDA.",
}


def on_rejection(reason: str, message: str) -> str:
    return _first(_BY_REJECTION, f"{reason}: {message}") or _CORDON


def on_mount_error(message: str) -> str:
    return _first(_BY_MOUNT_ERROR, message) or "Check the volume's claim, driver and node."


def on_sandbox_error(message: str) -> str:
    usual = "This is most often the node's runtime or network plugin: tell its admin."
    return _first(_BY_SANDBOX_ERROR, message) or usual


def on_start_error(message: str, container: Object) -> str:
    sets_path = any(objects.text(each, "name") == "PATH" for each in container.get("env") or ())
    if sets_path and "not found in $PATH" in message:
        return "The PATH under `env` replaces the image's, and cannot extend it: write all of it."
    return _first(_BY_START_ERROR, message) or "Check `command`, and that the image has it."


def _first(advice_by_sign: Mapping[str, str], message: str) -> str:
    return next((advice for sign, advice in advice_by_sign.items() if re.search(sign, message)), "")
