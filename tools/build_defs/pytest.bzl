"""A py_test that runs its sources with pytest."""

_MAIN = Label("//tools/build_defs:pytest_main.py")

def pytest_test(name, srcs, deps = [], data = [], args = [], overlay = None, **kwargs):
    """Runs pytest, with Bazel's filters, shards and XML output.

    Args:
      name: The name of the py_test.
      srcs: Test files.
      deps: Libraries. The test gets the `cluster` fixture if //tools/dist_test:pytest_plugin is one.
      data: Files that the test reads.
      args: More arguments for pytest.
      overlay: A library whose packages hide those of `deps`, to test with other versions.
      **kwargs: Passed to py_test.
    """
    native.py_test(
        name = name,
        srcs = srcs + [_MAIN],
        main = _MAIN,
        args = ["--config-file=$(rootpath %s)" % Label("//:pyproject.toml")] +
               ["$(rootpath %s)" % src for src in srcs] + args,
        # The interpreter is not an input of the test, so its pin stands in for it.
        data = data + [Label("//:pyproject.toml"), Label("//third_party/conda:python.txt")],
        # Earlier deps come earlier on sys.path.
        deps = ([overlay] if overlay else []) + deps + [Label("//tools/build_defs:pytest")],
        **kwargs
    )
