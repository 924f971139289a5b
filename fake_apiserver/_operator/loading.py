"""Imports the informer, and with it kopf, but not the `kubernetes` package.

kopf imports that package for two classes, which it needs only to adopt that package's objects. We
have none, and the import takes as long as five small tests. The process may have an operator of
its own, though, so kopf still gets the classes when it first calls them.
"""

import functools
import importlib.metadata
import sys
import threading

INFORMER = "fake_apiserver._operator.informer"

# Where kopf keeps the classes is its private matter, so any other release is imported plainly.
_KNOWN_KOPF = "1.45."
_HOLDER = "kopf._cogs.helpers.thirdparty"
_CLASSES = {"V1ObjectMetaSync": "V1ObjectMeta", "V1OwnerReferenceSync": "V1OwnerReference"}


class _Refusal:
    """A finder of modules that keeps one thread from `kubernetes`."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def find_spec(self, name: str, *_: object) -> None:
        if name == "kubernetes" and threading.current_thread() is self._thread:
            raise ModuleNotFoundError(name=name)


def import_informer() -> None:
    if "kubernetes" in sys.modules or not importlib.metadata.version("kopf").startswith(
        _KNOWN_KOPF
    ):
        importlib.import_module(INFORMER)
        return
    # Never in place: another thread may be going through the list.
    sys.meta_path = [refusal := _Refusal(), *sys.meta_path]
    try:
        importlib.import_module(INFORMER)
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not refusal]
    holder = vars(sys.modules[_HOLDER])
    for alias, name in _CLASSES.items():
        holder[alias] = holder[alias] or functools.partial(_construct, name)


def _construct(class_name: str, /, **fields: object) -> object:
    return getattr(importlib.import_module("kubernetes.client"), class_name)(**fields)
