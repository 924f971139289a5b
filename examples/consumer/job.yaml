apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: ours
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry.example.com/ours/trainer:v1
