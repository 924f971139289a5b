"""Tells from a container's log that running on this machine may be to blame for a failure."""

import os
import re
from pathlib import Path

from fake_apiserver._node.local import commands

LINES = 300
BYTES = 64 * 1024

_NEEDS_A_GPU = re.compile(
    rb"doesn't have NCCL built in|ProcessGroupNCCL is only supported with GPUs"
    rb"|Torch not compiled with CUDA enabled|Found no NVIDIA driver|no attribute '_cuda_setDevice'"
    rb"|device_id cuda:\d+ does not match the current compilation|No CUDA GPUs are available"
)
# As Python, bash, dash and coreutils word it.
_NO_SUCH_FILE = re.compile(
    r"can't open file '(?P<script>[^']+)'|No such file or directory: '(/[^']+)'"
    r"|(?:cannot open|[Cc]an't open|can't cd to) (?P<opened>[^\s:]+)"
    r"|([^\s:'\"]+)'?: No such file or directory|(/[^\s:]+): not found"
)
_NO_SUCH_MODULE = re.compile(r"(?:ModuleNotFoundError|python[\d.]*): No module named '?([\w.]+)")
_NO_SUCH_PROGRAM = re.compile(r"(?m)\d: (?:exec: )?([\w.-]+): (?:command )?not found$")
_LAST_LINES = 60  # torchrun's report follows a rank's error.
_NEEDS_NAMESPACES = {
    (b"Name or service not known", b"failure in name resolution", b"nodename nor servname"): (
        "a name of the cluster in a file or in code does not resolve"
    ),
    (b"ddress already in use",): "replicas share a port that is written in a file or in code",
    (b"Unable to find address for: eth0",): "there is no eth0",
    (b"node_rank: invalid int value",): "`hostname` gives this machine's name",
}


def for_no_image(log: bytes, plan: commands.Plan) -> str | None:
    """Finds a file, a program or a module that was missed, and that the image may well have."""
    text = b"\n".join(log.splitlines()[-_LAST_LINES:]).decode(errors="replace")
    for found in reversed([*_NO_SUCH_FILE.finditer(text)]):
        path = Path(plan.process.cwd, name := found[found.lastindex or 0])
        if os.path.lexists(path) or any(map(path.is_relative_to, plan.mounted)):
            continue
        is_in_the_folder = path.is_relative_to(plan.process.cwd)
        short = str(path.relative_to(plan.process.cwd)) if is_in_the_folder else name
        # A file that is missing from a folder of this machine is more likely the job's own output.
        is_named = found.lastgroup or any(short in word for word in plan.process.argv)
        if is_in_the_folder and is_named:
            return (
                f"dist-test pulls no image, and {plan.process.cwd} has no {short}. Start it in the "
                "folder that has, or name that under `images: workdir:` in a scenario"
            )
        if not is_in_the_folder and (is_named or not os.path.lexists(path.parent)):
            return (
                f"dist-test pulls no image, and this machine has no {path}. If that is in the "
                "image, map its folder to one of yours under `images: paths:` in a scenario"
            )
    if program := _NO_SUCH_PROGRAM.search(text):
        return f"dist-test pulls no image, and your PATH has no {program[1]}. Install it here"
    if module := _NO_SUCH_MODULE.search(text):
        return (
            f"dist-test pulls no image, and your Python has no {module[1]}. If the image has, "
            "install it here, or give its `paths` and PYTHONPATH under `images:` in a scenario"
        )
    return None


def for_no_gpu(log: bytes) -> str | None:
    if not _NEEDS_A_GPU.search(log):
        return None
    return (
        "dist-test found no GPU for PyTorch here. With `nccl_on_gloo: true` in a scenario, "
        "nccl runs on gloo and CUDA tensors on the CPU"
    )


def for_no_namespaces(log: bytes) -> str | None:
    for signs, cause in _NEEDS_NAMESPACES.items():
        if any(sign in log for sign in signs):
            return f"dist-test ran the pods without namespaces, so {cause}: the job may be sound"
    return None
