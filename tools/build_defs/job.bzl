"""A py_test that runs one job on the embedded cluster and expects a verdict."""

_MAIN = Label("//tools/build_defs:job_main.py")

def _flag(name, value):
    # Bazel expands variables in a test's arguments, and then splits them as a shell would.
    return "'--{}={}'".format(name, str(value).replace("$", "$$").replace("'", "'\\''"))

def job_test(
        name,
        manifest,
        scenario = None,
        expect = "succeeded",
        summary = None,
        params = {},
        args = [],
        data = [],
        size = "small",
        **kwargs):
    """Does `dist-test run --fake`. The artifacts become the test's undeclared outputs.

    Args:
      name: The name of the py_test.
      manifest: The file that holds the job.
      scenario: A scenario file.
      expect: The verdict that passes: succeeded, failed, stuck, deleted, invalid or timed_out.
      summary: A regular expression that must be found in the verdict's summary.
      params: Values for a manifest that is a template.
      args: More flags for `dist-test run`, such as "--timeout=2h".
      data: More files that the run reads.
      size: The size of the py_test.
      **kwargs: Passed to py_test.
    """
    flags = ["$(rootpath %s)" % manifest, _flag("expect", expect)]
    flags += [_flag("param", "{}={}".format(key, value)) for key, value in params.items()]
    if scenario:
        flags.append("--scenario=$(rootpath %s)" % scenario)
    if summary:
        flags.append(_flag("expect_summary", summary))
    native.py_test(
        name = name,
        size = size,
        srcs = [_MAIN],
        main = _MAIN,
        args = flags + args,
        data = [manifest] + ([scenario] if scenario else []) + data,
        deps = [Label("//tools/build_defs:job_main")],
        **kwargs
    )
