"""Spares a process that talks only to its own embedded cluster some costly start-up.

Both shortcuts change the whole process, which a command owns and the library does not.
"""

import contextlib
import os
import sys
from collections.abc import Iterator

from dist_test._running import environment


@contextlib.contextmanager
def taken() -> Iterator[None]:
    # As it is imported, aiohttp reads the system's authorities twice over, for default contexts
    # that nothing here uses. With none, those contexts would trust no one.
    with environment.variable_set("SSL_CERT_FILE", os.devnull):
        import aiohttp  # noqa: F401

    if "kubernetes" in sys.modules:
        yield
        return
    # kopf imports `kubernetes` wherever it can, for logins that the operator does not use.
    sys.modules["kubernetes"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["kubernetes"]
