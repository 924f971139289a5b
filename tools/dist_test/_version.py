"""The one place that holds the version: the wheel takes it from here, and Bazel has no wheel."""

VERSION = "0.1.0"
