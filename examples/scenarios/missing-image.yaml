# The image's tag does not exist.
#   dist-test run examples/tfjob.yaml --fake --scenario examples/scenarios/missing-image.yaml
version: 1
rules:
  - image: busybox
    outcome: {pull_error: not_found}
