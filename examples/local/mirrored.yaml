# Needs TensorFlow in the `python` on your PATH. From the repository's root:
#   dist-test run examples/local/mirrored.yaml --local
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: mirrored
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
              image: tensorflow/tensorflow
              command: [python, examples/local/mirrored.py]
