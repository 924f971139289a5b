# A worker stops making progress, so the job runs into its timeout.
#   dist-test run examples/pytorchjob.yaml --fake --scenario examples/scenarios/hang.yaml
version: 1
rules:
  - role: worker
    index: 0
    outcome: {hang: {log: waiting for all_reduce}}
