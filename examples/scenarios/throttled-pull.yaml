# The registry refuses two pulls for its rate limit. The job still succeeds.
#   dist-test run examples/tfjob.yaml --fake --scenario examples/scenarios/throttled-pull.yaml
version: 1
rules:
  - role: worker
    outcome: [{pull_error: throttled, times: 2}, run]
