# A parameter server and two workers. The commands are stand-ins, so that any cluster can run the job.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: wide-deep
spec:
  runPolicy:
    cleanPodPolicy: Running
  tfReplicaSpecs:
    PS:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox:1.37
              command: [sh, -c, 'trap exit TERM; echo serving; while sleep 1; do :; done']
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox:1.37
              command: [sh, -c, 'echo "$TF_CONFIG"; sleep 2']
              resources:
                limits:
                  memory: 256Mi
