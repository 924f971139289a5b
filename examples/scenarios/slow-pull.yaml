# The image takes three minutes to arrive. The job still succeeds.
#   dist-test run examples/tfjob.yaml --fake --scenario examples/scenarios/slow-pull.yaml
version: 1
rules:
  - image: busybox
    outcome: {slow_pull: 3m}
