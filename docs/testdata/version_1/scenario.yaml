# Has each of the top-level keys that version 1 was released with.
version: 1
seed: 7
max_processes: 8
schedulers: [custom]
nodes:
  - {name: cpu, count: 1, cpu: 16, memory: 64Gi, pods: 10}
  - name: a100
    gpus: 8
    resources: {example.com/nic: 1}
    labels: {pool: a100}
    taints: ["dedicated=ml:NoSchedule"]
quotas:
  - {hard: {pods: 8}, namespace: default}
images:
  - {image: other, command: python, args: [train.py], workdir: ., paths: {/app: .}, env: {A: b}}
faults:
  - {effect: throttle, verb: create, resource: pytorchjobs, times: 1, retry_after: 0}
rules:
  - job: train
    role: worker
    index: 1
    outcome:
      - {pull_error: throttled, times: 2}
      - {slow_pull: 3m}
      - oom_kill: {after: 10m}
        log: [loading, {text: step done, at: 1m, every: 10s, times: 2}, {hex: 6f6b0a}]
  - {role: worker, index: 0, outcome: {exit: 1, after: 20m, log: lost a peer}}
  - {role: master, outcome: hang}
