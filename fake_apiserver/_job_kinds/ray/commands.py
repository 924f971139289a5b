"""The shell commands that KubeRay gives a node and a submitter."""

import json
import math
import re
import shlex
from collections.abc import Iterator, Mapping

from fake_apiserver._machinery import quantities
from fake_apiserver._machinery.objects import Object

# Any other option that is "true" or "false" is a switch.
_TAKE_A_BOOLEAN = ("log-color", "include-dashboard", "include-log-monitor")
_GPU = re.compile(r".*gpu|nvidia\.com/mig-\d+g\.\d+gb")
_ACCELERATORS = {"aws.amazon.com/neuroncore": "neuron_cores", "google.com/tpu": "TPU"}


def start(group: Object, defaults: Mapping[str, str]) -> str:
    """`defaults` are the options for this type of node, which the group's own replace."""
    amounts = group["template"]["spec"]["containers"][0].get("resources", {})
    requested = {key: each for key, each in amounts.get("requests", {}).items() if key == "cpu"}
    limits = {
        _ACCELERATORS.get(key, key): each
        for key, each in amounts.get("limits", {}).items()
        if key in ("cpu", "memory", *_ACCELERATORS) or _GPU.fullmatch(key)
    }
    options = {**defaults, **_resource_options(requested | limits)}
    options |= group.get("rayStartParams", {}) | _resource_options(group.get("resources", {}))
    if labels := group.get("labels"):
        options["labels"] = ",".join(f"{key}={labels[key]}" for key in sorted(labels))
    return " ".join(("ray start", *_flags(options | {"block": "true"})))


def submit(spec: Object, job_id: str, address: str) -> str:
    """Waits for the dashboard first. A submitter that is retried only follows the job's log."""
    at, name = f"--address http://{address}", shlex.quote(job_id)
    ask = f"import urllib.request as u; u.urlopen('http://{address}/api/gcs_healthz', timeout=10)"
    wait = f'until python -c "{ask}" 2>/dev/null; do echo Waiting for {address}; sleep 2; done'
    options = " ".join((*_job_options(spec), "--submission-id", name))
    arguments = f"{options} -- {spec.get('entrypoint', '').strip()}"
    if spec["submissionMode"] == "SidecarMode":
        return f"{wait}; ray job submit {at} {arguments} ;"
    return (
        f"{wait}; if ! ray job status {at} {name} >/dev/null 2>&1; "
        f"then ray job submit {at} --no-wait {arguments} ; fi; ray job logs {at} --follow {name}"
    )


def _resource_options(amounts: Mapping[str, object]) -> dict[str, str]:
    options, custom = {}, {}
    for name, text in amounts.items():
        try:
            amount = quantities.parse(str(text))
        except ValueError:
            continue
        option = {"cpu": "num-cpus", "memory": "memory"}.get(name.lower())
        if option or _GPU.fullmatch(name.lower()):
            options[option or "num-gpus"] = str(math.ceil(amount))
        else:
            custom[name] = float(amount)
    return options | ({"resources": shlex.quote(json.dumps(custom))} if custom else {})


def _flags(options: Mapping[str, str]) -> Iterator[str]:
    for name, value in options.items():
        if name in _TAKE_A_BOOLEAN or value.lower() not in ("true", "false"):
            yield f"--{name}={value}"
        elif value.lower() == "true":
            yield f"--{name}"


def _job_options(spec: Object) -> Iterator[str]:
    from _dist_test_formats import documents  # It loads YAML, which slows the start.

    found = documents.parse(spec.get("runtimeEnvYAML", ""), "runtimeEnvYAML")
    values = {
        "runtime-env-json": found and json.dumps(found[0].value, default=str),
        "metadata-json": spec.get("metadata") and json.dumps(spec["metadata"]),
        "entrypoint-num-cpus": spec.get("entrypointNumCpus"),
        "entrypoint-num-gpus": spec.get("entrypointNumGpus"),
        "entrypoint-resources": spec.get("entrypointResources"),
    }
    # In double quotes, as KubeRay has them, so the shell expands variables there.
    return (f"--{name} {json.dumps(v, ensure_ascii=False)}" for name, v in values.items() if v)
