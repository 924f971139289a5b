# Four ranks train, and one meets a sample with no label. Needs only Python. From the root:
#   dist-test run examples/bad-sample.yaml --local
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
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
              command: [python, examples/tutorial/train.py, examples/tutorial/samples.jsonl]
    Worker:
      replicas: 3
      restartPolicy: Never
      template: *replica
