# A real all-reduce on this machine. From the repository's root:
#   dist-test bench examples/bench/allreduce.yaml --local --artifacts_path out
version: 1
warmups: 1
trials: 3
benchmarks:
  - name: allreduce
    manifest: allreduce.yaml.j2
    params: {steps: 50}
    sweep:
      workers: [1, 2, 4]
    metrics:
      samples_per_second: {json: samples_per_second, better: higher}
      step_ms: {pattern: 'step time: (\S+) ms', better: lower}
