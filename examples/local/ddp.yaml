# Needs PyTorch in the `python` on your PATH. From the repository's root:
#   dist-test run examples/local/ddp.yaml --local
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &replica
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch
              command: [python, examples/local/ddp.py]
    Worker:
      replicas: 2
      restartPolicy: Never
      template: *replica
