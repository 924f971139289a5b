apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: mnist
spec:
  runPolicy:
    cleanPodPolicy: None
  tfReplicaSpecs:
    Chief:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: training-image
              # Kubernetes fills in $(...) from the environment.
              args:
                - --train-steps=$(trainSteps)
                - --batch-size=$(batchSize)
                - --learning-rate=$(learningRate)
                - --model-dir=$(modelDir)
                - --export-dir=$(exportDir)
              envFrom:
                - configMapRef:
                    name: mnist-training
