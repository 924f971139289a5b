# One master and three workers. The commands are stand-ins, so that any cluster can run the job.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: resnet
spec:
  runPolicy:
    cleanPodPolicy: None
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &replica
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              command: [sh, -c, 'echo "rank $RANK of $WORLD_SIZE"; sleep 2']
              resources:
                limits:
                  memory: 256Mi
    Worker:
      replicas: 3
      restartPolicy: Never
      template: *replica
