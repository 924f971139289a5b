# A worker's node goes silent.
#   dist-test run examples/pytorchjob.yaml --fake --scenario examples/scenarios/node-loss.yaml
version: 1
rules:
  - role: worker
    index: 1
    outcome: [{lose_node: {after: 5m}}, run]
