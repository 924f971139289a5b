# Written for a cluster: the code is in the image, whose entry point runs it.
#   dist-test run examples/local/production.yaml --local --scenario examples/local/images.yaml
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: production
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &replica
        spec:
          containers:
            - name: pytorch
              image: registry.example.com/ml/trainer:v3
              args: [--steps=300, --seconds_per_step=0.01]
    Worker:
      replicas: 2
      restartPolicy: Never
      template: *replica
