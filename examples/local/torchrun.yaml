# Needs `torchrun` on your PATH. From the repository's root:
#   dist-test run examples/local/torchrun.yaml --local
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: torchrun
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
              command: [torchrun, examples/local/ddp.py]
    Worker:
      replicas: 2
      restartPolicy: Never
      template: *replica
