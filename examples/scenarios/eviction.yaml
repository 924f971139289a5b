# A worker's node runs low on disk, and the kubelet evicts the pod.
#   dist-test run examples/tfjob.yaml --fake --scenario examples/scenarios/eviction.yaml
version: 1
rules:
  - role: worker
    index: 1
    outcome: {evict: ephemeral-storage, after: 5m}
