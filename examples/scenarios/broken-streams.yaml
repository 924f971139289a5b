# Watches are dropped and expire, and a log is cut short. The worker's failure is still seen.
#   dist-test run examples/tfjob.yaml --fake --scenario examples/scenarios/broken-streams.yaml
version: 1
rules:
  - role: worker
    index: 1
    outcome: {exit: 3, after: 1m, log: "ValueError: no such file: train.tfrecord"}
faults:
  - {effect: drop_watch, resource: pods, after_events: 2}
  - {effect: expire_watch, resource: tfjobs}
  - {effect: cut_log, after_bytes: 10}
