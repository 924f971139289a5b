# Needs only Python. From the repository's root:
#   dist-test run examples/local/light-pytorchjob.yaml --local
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: light
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &replica
        spec:
          containers:
            - name: pytorch
              image: python:3.12
              command: [python, examples/local/fit_line.py]
    Worker:
      replicas: 2
      restartPolicy: Never
      template: *replica
