# The cluster that job.yaml is meant for. `dist-test snapshot` writes such a file from a real one.
version: 1
nodes:
  - {count: 2, cpu: 16, memory: 64Gi}
objects:
  - secret/tracker-token
