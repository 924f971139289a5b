# The namespace may hold only two pods.
#   dist-test run examples/pytorchjob.yaml --fake --scenario examples/scenarios/quota.yaml
version: 1
quotas:
  - hard: {pods: 2}
