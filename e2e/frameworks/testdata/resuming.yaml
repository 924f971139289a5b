apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: checkpoints}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: resuming}
spec:
  pytorchReplicaSpecs:
    Master: &replica
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch
              command: [sh, -c, "torchrun e2e/frameworks/testdata/resuming.py /ckpt/last.pt; exit $?"]
              volumeMounts: [{name: checkpoints, mountPath: /ckpt}]
          volumes:
            - {name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}}
    Worker: *replica
