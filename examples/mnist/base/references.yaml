# Tells kustomize where a TFJob names the ConfigMap, whose name gets a hash of its contents.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {kind: TFJob, path: spec/tfReplicaSpecs/Chief/template/spec/containers/envFrom/configMapRef/name}
      - {kind: TFJob, path: spec/tfReplicaSpecs/PS/template/spec/containers/envFrom/configMapRef/name}
      - {kind: TFJob, path: spec/tfReplicaSpecs/Worker/template/spec/containers/envFrom/configMapRef/name}
