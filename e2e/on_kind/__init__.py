"""The product against real pods. `tools/bazel test --config=e2e` runs these."""
