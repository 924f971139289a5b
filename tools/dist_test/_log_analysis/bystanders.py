"""Tells which of a folder's logs are not a rank's, so that their silence means nothing."""

import re
from collections.abc import Container, Mapping

from dist_test._log_analysis import lines, log_files
from dist_test._log_analysis.readings import Reading

# With its role, as in worker-0; but not the 3 of s3-sync.
_INDEX = re.compile(r"(?<![a-z\d])(?:[a-z]+[-_.])?\d+(?![a-z\d])")
_ROLE = re.compile(r"(?i)worker|train|rank|node")


def sidecars(logs: Mapping[str, Reading]) -> set[str]:
    """Returns those beside a pod's main log, such as worker-0/istio-proxy.

    A main log is named like one that shows training, but for its role and index.
    """
    forms = {name: lines.shape(_INDEX.sub("", name)) for name in logs}
    main_forms = {forms[name] for name, log in logs.items() if _trains(log)}
    pods = {name: tuple(_INDEX.findall(name)) or name.rpartition("/")[0] for name in logs}
    with_main = {pods[name] for name in logs if pods[name] and forms[name] in main_forms}
    return {name for name in logs if pods[name] in with_main and forms[name] not in main_forms}


def strangers(logs: Mapping[str, Reading], containers: Container[str]) -> set[str]:
    """Returns those of something else, such as nvidia-smi.log or tensorboard-1.

    Any file may have a copy of a rank's steps, but one of the `containers` has only its own.
    """
    stems = {name: re.split(r"\d", name)[0] for name in logs}
    training = {stems[name] for name, log in logs.items() if _trains(log)}
    return {
        name
        for name, log in logs.items()
        if not (log.ranks or log_files.leads(name) or (log.has_steps and name in containers))
        and (stems[name] == name or not (stems[name] in training or _ROLE.search(name)))
    }


def _trains(log: Reading) -> bool:
    return bool(log.ranks or log.suffered or log.has_steps)
