apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - tfjob.yaml
configMapGenerator:
  - name: mnist-training
    literals:
      - name=mnist
      - trainSteps=200
      - batchSize=100
      - learningRate=0.01
      - modelDir=/tmp/model
      - exportDir=/tmp/export
configurations:
  - references.yaml
replacements:
  - source: {kind: ConfigMap, name: mnist-training, fieldPath: data.name}
    targets:
      - select: {kind: TFJob}
        fieldPaths: [metadata.name]
