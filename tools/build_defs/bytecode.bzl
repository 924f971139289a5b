"""Compiles Python sources in the build, since a test's sandbox would compile them for every run."""

_TOOLCHAIN = "@bazel_tools//tools/python:toolchain_type"

# That of third_party/conda/python.txt. Another Python passes over these files.
_CACHE_TAG = "cpython-311"

# Checked by hash, because Bazel does not keep the times of files.
_COMPILE = """
import py_compile, sys
mode = py_compile.PycInvalidationMode.CHECKED_HASH
for source, output in zip(sys.argv[1::2], sys.argv[2::2]):
    py_compile.compile(source, output, doraise=True, invalidation_mode=mode)
"""

def _bytecode(ctx):
    runtime = ctx.toolchains[_TOOLCHAIN].py3_runtime
    arguments = ctx.actions.args().add("-ISc").add(_COMPILE)
    outputs = []
    for source in ctx.files.srcs:
        name = "__pycache__/%s.%s.pyc" % (source.basename.removesuffix(".py"), _CACHE_TAG)
        outputs.append(ctx.actions.declare_file(name, sibling = source))
        arguments.add_all([source, outputs[-1]])
    if outputs:
        ctx.actions.run(
            executable = runtime.interpreter or runtime.interpreter_path,
            arguments = [arguments],
            inputs = depset(ctx.files.srcs, transitive = [runtime.files or depset()]),
            outputs = outputs,
            mnemonic = "PyCompile",
        )
    return [DefaultInfo(files = depset(outputs))]

bytecode = rule(
    doc = "The files of `__pycache__` for some sources, as data of their library.",
    implementation = _bytecode,
    attrs = {"srcs": attr.label_list(allow_files = [".py"])},
    toolchains = [_TOOLCHAIN],
)
