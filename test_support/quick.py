"""A pytest plugin that keeps the garbage collector off the modules, which it would only scan."""

import gc

gc.disable()


def pytest_collection_finish() -> None:
    gc.freeze()
    gc.enable()


def pytest_sessionfinish() -> None:
    gc.collect()  # So that pytest still reports what the tests have left open.
    gc.freeze()
