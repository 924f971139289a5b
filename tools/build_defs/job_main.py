"""Maps Bazel's test protocol onto `dist-test run`."""

import os
import sys

from dist_test._cli import main as cli

_FLAGS_BY_VARIABLE = {
    "XML_OUTPUT_FILE": "--junit_path",
    "TEST_UNDECLARED_OUTPUTS_DIR": "--artifacts_path",
}


def main(arguments: list[str]) -> int:
    flags = [] if "--local" in arguments else ["--fake"]
    for variable, flag in _FLAGS_BY_VARIABLE.items():
        if path := os.environ.get(variable):
            flags += [flag, path]
    return cli.PROGRAM.main(["run", *flags, *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
