# Needs only Python. From the repository's root:
#   dist-test run examples/local/light-tfjob.yaml --local
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: light
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: python:3.12
              command: [python, examples/local/fit_line.py]
