# The nodes have memory for only two of the four replicas.
#   dist-test run examples/pytorchjob.yaml --fake --scenario examples/scenarios/small-cluster.yaml
version: 1
nodes:
  - {count: 2, cpu: 4, memory: 400Mi}
