"""What each Python in a container imports as it starts, since this folder is on PYTHONPATH.

Any version of Python may read this file, so it keeps to the syntax of Python 2.
"""

import os
import sys

if __name__ == "sitecustomize":
    if sys.version_info >= (3, 8):  # noqa: UP036
        if sys.platform == "linux":
            __import__("dist_test_stacks").install()
        if os.environ.get("DIST_TEST_NCCL_ON_GLOO"):
            __import__("dist_test_gloo").install()

    # This file hides any other of its name. If there is none, `site` expects the ImportError.
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    _alive = sys.modules.pop(__name__)  # Python 2 empties a module that nothing refers to.
    __import__("sitecustomize")
