# A worker fails with a traceback after twenty minutes.
#   dist-test run examples/pytorchjob.yaml --fake --scenario examples/scenarios/crash.yaml
version: 1
rules:
  - role: worker
    index: 1
    outcome:
      exit: 3
      after: 20m
      log:
        - {text: "epoch done", at: 3m, every: 3m, times: 5}
        - {text: "Traceback (most recent call last):\nKeyError: 'learning_rate'", at: 20m}
