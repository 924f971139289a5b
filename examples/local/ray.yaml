# Needs Linux, and a venv with `ray[default]` on your PATH. From the repository's root:
#   dist-test run examples/local/ray.yaml --local
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sum
spec:
  entrypoint: python examples/local/ray_sum.py
  runtimeEnvYAML: |
    env_vars: {UP_TO: "1000"}
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: rayproject/ray:2.53.0
              resources:
                limits: {cpu: 1, memory: 4Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        template:
          spec:
            containers:
              - name: worker
                image: rayproject/ray:2.53.0
                resources:
                  limits: {cpu: 1, memory: 2Gi}
