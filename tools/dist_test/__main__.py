"""The entry point of the `dist-test` command, and of `python -m dist_test`."""

import atexit
import gc
import importlib
import os
import sys

from dist_test._process import dataclass_methods, environment, interrupts


def run() -> None:
    interrupts.hold()
    _tune_process()
    from dist_test._cli import main

    main.PROGRAM.run()


def _tune_process() -> None:
    """A command owns its process, as the library does not. docs/performance.md has the gains."""
    # Most objects are modules or cluster state, which the default would scan again and again.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)  # Spares the exit one more scan.
    dataclass_methods.compile_on_first_call()
    if "--fake" in sys.argv or "--local" in sys.argv:
        # On import it parses all the system's certificates, twice, for default TLS contexts.
        # Every request of ours brings its own context.
        with environment.variable_set("SSL_CERT_FILE", os.devnull):
            importlib.import_module("aiohttp")


if __name__ == "__main__":
    run()
