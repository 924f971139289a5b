"""What makes a container runtime refuse to start a container, whatever its image."""

from collections.abc import Mapping

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import references, runtime

_EXIT_CODE = 128


def of(
    api: component.Api, pod: Object, container: Object, env: Mapping[str, str]
) -> runtime.Ending | None:
    """Its message is the gist of runc's, without the paths on the node and a variable's value."""
    if not (container.get("workingDir") or "/").startswith("/"):
        message = "Cwd must be an absolute path"
    elif name := next((name for name, value in env.items() if "\0" in value), None):
        message = f"environment variable value can't contain null(\\x00): {name}"
    elif mount := _file_over_a_folder(api, pod, container, env):
        message = (
            f'error mounting "{mount["name"]}" to rootfs at "{mount["mountPath"]}": not a directory'
        )
    else:
        return None
    return runtime.Ending(_EXIT_CODE, "StartError", message)


def _file_over_a_folder(
    api: component.Api, pod: Object, container: Object, env: Mapping[str, str]
) -> Object | None:
    for outer, path, mount in references.nested_mounts(pod, container):
        part = references.sub_path(mount, env)
        if not part or (mount["name"], part) == (outer, path):  # That has become a folder itself.
            continue
        volume = next(each for each in pod["spec"]["volumes"] if each["name"] == mount["name"])
        if part in references.files_of(api, pod, volume):
            return mount
    return None
