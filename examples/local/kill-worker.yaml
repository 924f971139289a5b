# Kills a real worker in mid-run. Its peers then lose their connections, and the verdict blames it.
#   dist-test run examples/local/production.yaml --local --scenario examples/local/kill-worker.yaml
version: 1
images:
  - image: registry.example.com/ml/trainer
    command: python /app/fit_line.py
    paths: {/app: .}
rules:
  - role: worker
    index: 1
    outcome: {kill: KILL, on_log: step 20 loss, after: 0s}
