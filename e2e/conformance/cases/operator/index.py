"""The case files of this area."""

from types import ModuleType

MODULES: tuple[ModuleType, ...] = ()
