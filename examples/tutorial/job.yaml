# The job of docs/tutorial-job.md, which finds and mends its mistakes.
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
              image: registry.example.com/trainer:v1
              command: [python /app/train.py /app/samples.jsonl]
              envFrom:
                - secretRef: {name: tracker-token}
              resources:
                limits: {cpu: 12, memory: 8Gi}
    Worker:
      replicas: 3
      restartPolicy: Never
      template: *replica
