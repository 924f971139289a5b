# Adds parameter servers and workers, which start as copies of the chief.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mnist
resources:
  - ../../base
images:
  - name: training-image
    newName: registry.example.com/mnist
    newTag: v1
patches:
  - target: {kind: TFJob}
    patch: |
      - {op: copy, from: /spec/tfReplicaSpecs/Chief, path: /spec/tfReplicaSpecs/PS}
      - {op: copy, from: /spec/tfReplicaSpecs/Chief, path: /spec/tfReplicaSpecs/Worker}
      - {op: replace, path: /spec/tfReplicaSpecs/Worker/replicas, value: 2}
