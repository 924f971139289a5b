# A worker runs out of memory, and its peers then lose their connections to it.
#   dist-test run examples/pytorchjob.yaml --fake --scenario examples/scenarios/oom.yaml
version: 1
rules:
  - role: worker
    index: 2
    outcome: {oom_kill: {after: 10m}, log: loading shard 7 of 8}
  - outcome:
      exit: 1
      after: 10m
      log: [{text: "RuntimeError: Connection closed by peer", at: 10m}]
