version: 1
warmups: 1
trials: 1
timeout: 2h
metrics:
  speed: {pattern: 'speed: (\S+)', better: higher, role: worker, within: max, across: sum}
  loss: {json: train.loss, better: lower, required: false}
benchmarks:
  - name: train
    manifest: job.yaml
    sweep:
      replicas.worker: [1, 2]
    scaling: {by: replicas.worker, metric: speed}
