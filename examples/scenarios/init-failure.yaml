# A worker's init container gives up on finding the master.
#   dist-test run examples/pytorchjob.yaml --fake --scenario examples/scenarios/init-failure.yaml
version: 1
rules:
  - role: worker
    index: 0
    init: true
    outcome: {exit: 1, after: 200s, log: "nslookup: can't resolve 'resnet-master-0'"}
