# Only three of the four replicas would fit, so a gang scheduler starts none.
#   dist-test run examples/pytorchjob.yaml --fake --scenario examples/scenarios/gang.yaml --gang_scheduler volcano
version: 1
nodes:
  - {pods: 3}
