"""The targets of one of this repository's Python packages."""

load(":bytecode.bzl", "bytecode")
load(":layers.bzl", "LAYERS")
load(":pytest.bzl", plain_pytest_test = "pytest_test")

_TESTS = "**/*_test.py"
_TEST_DATA = "**/testdata/**"
_CACHES = "**/__pycache__/**"

# pytest would rewrite all of Hypothesis for the sake of its plugin, and has no cache in a sandbox.
_QUICK_START = ["--disable-plugin-autoload", "-p", "pytest_timeout", "-p", "test_support.quick"]

def pytest_test(name, args = [], deps = [], **kwargs):
    """The macro of pytest.bzl, for tests that need no plugin but those of _QUICK_START."""
    plain_pytest_test(
        name = name,
        args = _QUICK_START + args,
        deps = deps + ["//test_support:quick"],
        **kwargs
    )

def layers_above(root, name):
    """Returns the visibility of a layer: the layers above it, and its root package.

    Args:
      root: The folder of a key of LAYERS.
      name: The layer.

    Returns:
      A list of labels.
    """
    visibility = ["//%s:__pkg__" % root]
    for siblings in LAYERS[root]:
        if name in siblings:
            return visibility
        visibility += ["//%s/%s:__pkg__" % (root, sibling) for sibling in siblings]
    fail("Add %s to the layers in pyproject.toml, and run `tools/lint --fix`." % name)

def _unclaimed(files):
    """Returns the files that no earlier Python target of the package has in its srcs."""
    rules = [rule for rule in native.existing_rules().values() if rule["kind"].startswith("py_")]
    claimed = [source for rule in rules for source in rule["srcs"]]
    return [file for file in files if ":" + file not in claimed]

def python_package(
        name,
        data = [],
        deps = [],
        test_data = [],
        test_deps = [],
        test_shards = None,
        test_size = "medium",
        test_tags = [],
        visibility = []):
    """Makes one py_library of a folder and its subfolders, and `:tests` of its *_test.py.

    Call it last: a file that needs other settings gets a target of its own, above the call.
    A package whose name starts with "_" is also `:for_tests`, as a test may import any layer.

    Args:
      name: The name of the library.
      data: What the library reads, besides the files of its own folder.
      deps: What the library imports. `tools/lint --fix` writes this.
      test_data: What the tests read, besides the folders named testdata.
      test_deps: What the tests import, besides the library and its deps. Written as deps is.
      test_shards: How many processes share the tests.
      test_size: The size of each test target.
      test_tags: The tags of tests that are not hermetic. Each such file is a target of its own.
      visibility: Who may depend on the library. A layer is also visible to those above it.
    """
    package = native.package_name()
    root, _, folder = package.rpartition("/")
    if root in LAYERS:
        visibility = visibility + layers_above(root, folder)
    sources = native.glob(["**/*.py"], [_TESTS, _TEST_DATA], allow_empty = True)
    srcs = _unclaimed(sources)
    bytecode(name = name + "_bytecode", srcs = sources)
    native.py_library(
        name = name,
        srcs = srcs,
        data = data + [name + "_bytecode"] + native.glob(
            ["**"],
            ["**/*.py", "BUILD.bazel", _TEST_DATA, _CACHES],
            allow_empty = True,
        ),
        # What lies in tools/ is imported without that prefix.
        imports = ["/".join([".." for _ in package.removeprefix("tools/").split("/")])],
        visibility = visibility or None,
        deps = deps,
    )
    if folder.startswith("_"):
        native.alias(
            name = "for_tests",
            testonly = True,
            actual = name,
            visibility = ["//:__subpackages__"],
        )
    tests = _unclaimed(native.glob([_TESTS], [_TEST_DATA], allow_empty = True))
    targets = {test.removesuffix(".py"): [test] for test in tests}
    if tests and not test_tags:
        # Starting a process and importing the product takes longer than most files' tests.
        targets = {"tests": tests}
    for target, files in targets.items():
        pytest_test(
            name = target,
            size = test_size,
            srcs = files,
            shard_count = test_shards,
            data = test_data + native.glob([_TEST_DATA], [_CACHES], allow_empty = True),
            tags = test_tags,
            deps = [name] + test_deps,
        )
