# A pod of higher priority takes a worker's place.
#   dist-test run examples/tfjob.yaml --fake --scenario examples/scenarios/preemption.yaml
version: 1
rules:
  - role: worker
    index: 1
    outcome: [{preempt: {after: 5m}}, run]
