container:
  path: pods
  object: &pod
    spec:
      automountServiceAccountToken: false
      containers: [{name: c, image: "train:1"}]
      volumes: [{name: v}]
  at: [spec, containers, 0]
  create:
    nameless: {name: null, image: null}
    bad-name: {name: My_Trainer}
    padded-image: {image: " train"}
    policies: {imagePullPolicy: always, terminationMessagePolicy: Logs}
    restart-policy: {restartPolicy: Always}
    ports: {ports: [{containerPort: 0}, {containerPort: 70000, hostPort: -1, protocol: tcp}]}
    port-names: {ports: [{name: pytorchjob-port-1, containerPort: 1}, {name: a, containerPort: 2}, {name: a, containerPort: 3}, {name: "1_", containerPort: 4}]}
    host-ports: {ports: [{containerPort: 1, hostPort: 5}, {containerPort: 2, hostPort: 5}]}
    repeated-ports: {ports: [{containerPort: 1}, {containerPort: 1}, {containerPort: 1, hostPort: 9}, {containerPort: 1, hostPort: 9, hostIP: 10.0.0.1}]}
    host-address-alone: {ports: [{containerPort: 1, hostIP: 10.0.0.1}]}
    empty-profile: {securityContext: {appArmorProfile: {type: Localhost, localhostProfile: ""}}}
    repeated-port-names: {ports: [{containerPort: 1, name: a}, {containerPort: 1, name: b}]}
    env-names: {env: [{name: ""}, {name: "A=B"}, {name: "1 ok"}]}
    env-repeated: {env: [{name: A, value: "1"}, {name: A, value: "2"}, {name: A, value: "$(A):3"}]}
    env-sources: {env: [{name: A, valueFrom: {}}, {name: B, value: x, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: C, valueFrom: {secretKeyRef: {key: "a b"}, configMapKeyRef: {name: x}}}]}
    env-fields: {env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.foo}}}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}, {name: C, valueFrom: {fieldRef: {fieldPath: "spec['a']"}}}, {name: D, valueFrom: {fieldRef: {fieldPath: "metadata.labels['a b']"}}}, {name: E, valueFrom: {fieldRef: {}}}]}
    env-resources: {env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.gpu}}}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1Mi}}}]}
    env-defaults: {env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]}
    env-from: {envFrom: [{}, {configMapRef: {}}, {prefix: "a=", secretRef: {name: A}}]}
    mount-unknown: {volumeMounts: [{name: data, mountPath: /d}, {name: "", mountPath: ""}]}
    mount-twice: {volumeMounts: [{name: v, mountPath: /d}, {name: v, mountPath: /d}]}
    mount-sub-path: {volumeMounts: [{name: v, mountPath: /d, subPath: /a/../b, subPathExpr: x}]}
    mount-options: {volumeMounts: [{name: v, mountPath: /d, mountPropagation: Bidirectional, recursiveReadOnly: Enabled}]}
    devices: {volumeDevices: [{name: v, devicePath: /d}, {name: w, devicePath: /../e}], volumeMounts: [{name: v, mountPath: /d}]}
    request-above-limit: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}
    negative: {resources: {requests: {memory: -1Gi}}}
    gpu-fraction: {resources: {limits: {nvidia.com/gpu: 0.5}}}
    gpu-unequal: {resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}}
    gpu-no-limit: {resources: {requests: {nvidia.com/gpu: 1}}}
    gpu-unqualified: {resources: {limits: {gpu: 1}}}
    gpu-from-limits: {resources: {limits: {nvidia.com/gpu: 8, cpu: 0.0001, memory: 1024Mi}}}
    milli-bytes: {resources: {requests: {memory: 100m}}}
    huge-pages: {resources: {limits: {hugepages-2Mi: 3Mi}}}
    claims: {resources: {claims: [{name: gpu}]}}
    resize: {resizePolicy: [{resourceName: gpu, restartPolicy: x}]}
    probe-defaults: {readinessProbe: {httpGet: {port: http}}, livenessProbe: {grpc: {port: 1}}, lifecycle: {preStop: {httpGet: {port: 1}}}}
    probe-handlers: {livenessProbe: {}, readinessProbe: {exec: {}, tcpSocket: {port: 1}}}
    probe-numbers: {livenessProbe: {tcpSocket: {port: 0}, successThreshold: 2, periodSeconds: -1}, readinessProbe: {grpc: {port: 1}, terminationGracePeriodSeconds: 0}}
    probe-http: {startupProbe: {httpGet: {port: "80", scheme: http, httpHeaders: [{name: "a b", value: c}]}}}
    hooks: {lifecycle: {postStart: {}, preStop: {sleep: {seconds: 31}}}}
    user: {securityContext: {runAsUser: -1, procMount: Unmasked}}
    escalation: {securityContext: {privileged: true, allowPrivilegeEscalation: false, capabilities: {add: [CAP_SYS_ADMIN]}}}
    profiles: {securityContext: {seccompProfile: {type: Localhost}, appArmorProfile: {type: x, localhostProfile: p}}}
    gated-fields: {lifecycle: {stopSignal: SIGINT}, restartPolicyRules: [{action: Restart}]}
spec:
  path: pods
  object: *pod
  at: [spec]
  create:
    empty-runtime-class: {runtimeClassName: ""}
    account-with-namespace: {serviceAccountName: team/trainer}
    disk-partition: {volumes: [{name: v, awsElasticBlockStore: {volumeID: a, partition: 256}}]}
    driver-secrets: {volumes: [{name: v, csi: {driver: a, nodePublishSecretRef: {}}}, {name: w, csi: {driver: a, nodePublishSecretRef: {name: A}}}]}
    nameless-disk: {volumes: [{name: v, gcePersistentDisk: {}}]}
    linux-settings-on-windows: {os: {name: windows}, hostPID: true, securityContext: {runAsUser: 1, fsGroup: 1}, containers: [{name: c, image: i, securityContext: {privileged: false, capabilities: {}}}]}
    windows-settings-on-linux: {os: {name: linux}, securityContext: {windowsOptions: {}}, containers: [{name: c, image: i, securityContext: {windowsOptions: {}}}]}
    token: {automountServiceAccountToken: null, initContainers: [{name: i, image: busybox}]}
    no-containers: {containers: null}
    same-names: {containers: [{name: c, image: i}, {name: c, image: i}], initContainers: [{name: c, image: i}]}
    shared-port-name: {containers: [{name: c, image: i, ports: [{name: p, containerPort: 1}]}, {name: d, image: i, ports: [{name: p, containerPort: 2}]}]}
    init-probe: {initContainers: [{name: i, image: i, restartPolicy: Never, readinessProbe: {exec: {command: [x]}}, lifecycle: {}}]}
    sidecar: {initContainers: [{name: i, image: "i:latest", restartPolicy: Always, startupProbe: {exec: {command: [x]}}}]}
    ephemeral: {ephemeralContainers: [{name: e, image: i}]}
    policies: {restartPolicy: ExitCode, dnsPolicy: x}
    names: {hostname: a.b, subdomain: A, nodeName: _}
    deadline: {activeDeadlineSeconds: 0}
    negative-grace: {terminationGracePeriodSeconds: -5}
    absent-account: {serviceAccountName: trainer}
    absent-priority: {priorityClassName: high}
    system-priority: {priorityClassName: system-node-critical}
    own-priority: {priority: 5}
    own-preemption: {preemptionPolicy: Never}
    absent-runtime: {runtimeClassName: nvidia}
    overhead: {overhead: {cpu: 1}}
    node-selector: {nodeSelector: {"a b": "c d"}}
    old-node-label: {nodeSelector: {beta.kubernetes.io/os: linux}, imagePullSecrets: [{name: a}, {name: a}, {}]}
    host-network: {hostNetwork: true, containers: [{name: c, image: i, ports: [{containerPort: 1, hostPort: 2}]}]}
    host-network-defaults: {hostNetwork: true, containers: [{name: c, image: i, ports: [{containerPort: 1}]}]}
    host-users: {hostUsers: false, hostNetwork: true, hostIPC: true}
    shared-pids: {hostPID: true, shareProcessNamespace: true}
    security: {securityContext: {fsGroup: -1, supplementalGroups: [-1], fsGroupChangePolicy: x, seLinuxChangePolicy: x, sysctls: [{name: "A", value: "1"}], seccompProfile: {type: RuntimeDefault, localhostProfile: p}}}
    dns-none: {dnsPolicy: None}
    dns-config: {dnsConfig: {nameservers: [x, 1.1.1.1, 1.1.1.2, 1.1.1.3], searches: [A], options: [{value: "1"}]}}
    aliases: {hostAliases: [{ip: x, hostnames: [A]}]}
    os: {os: {name: mac}}
    os-nameless: {os: {name: ""}}
    gates: {schedulingGates: [{name: a}, {name: a}], nodeName: n1, readinessGates: [{conditionType: "a b"}]}
    tolerations: {tolerations: [{value: a}, {key: k, operator: Exists, value: v}, {key: k, operator: In, effect: x, tolerationSeconds: 1}, {key: k, value: "a b"}]}
    tolerate-all: {tolerations: [{operator: Exists}]}
    node-terms: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: []}, preferredDuringSchedulingIgnoredDuringExecution: [{weight: 0, preference: {}}]}}}
    node-operators: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In}, {key: a, operator: Exists, values: [x]}, {key: a, operator: Gt}, {key: a, operator: Is}], matchFields: [{key: a, operator: In}]}]}}}}
    pod-terms: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchExpressions: [{key: a, operator: In}]}, namespaces: [A]}]}}}
    no-label-selector: {affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: zone}}]}}}
    spread: {topologySpreadConstraints: [{}, {maxSkew: 1, topologyKey: z, whenUnsatisfiable: ScheduleAnyway, minDomains: 0}, {maxSkew: 1, topologyKey: z, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [a]}]}
    pod-resources: {resources: {limits: {cpu: 1}}}
    pod-resources-small: {resources: {limits: {cpu: 1}, claims: [{name: a}]}, containers: [{name: c, image: i, resources: {limits: {cpu: 2}}}]}
    pod-resources-gpu: {resources: {limits: {nvidia.com/gpu: 1}}}
    resource-claims: {resourceClaims: [{name: a}, {name: a, resourceClaimName: x, resourceClaimTemplateName: z}]}
    volume-names: {volumes: [{name: A_}, {name: a}, {name: a}, {name: ""}]}
    volume-two-sources: {volumes: [{name: a, emptyDir: {}, hostPath: {path: /a}, configMap: {name: a}}]}
    volume-empty-sources: {volumes: [{name: a, hostPath: {}}, {name: b, secret: {}}, {name: c, configMap: {}}, {name: d, persistentVolumeClaim: {}}, {name: e, nfs: {}}, {name: f, csi: {}}, {name: g, ephemeral: {}}]}
    volume-values: {volumes: [{name: a, hostPath: {path: /a/.., type: Dir}}, {name: b, emptyDir: {sizeLimit: -1}}, {name: c, configMap: {name: c, defaultMode: 644, items: [{path: /a}, {key: k, path: ..a}]}}]}
    volume-downward: {volumes: [{name: a, downwardAPI: {items: [{path: a}, {path: b, fieldRef: {fieldPath: spec.nodeName}}, {path: c, resourceFieldRef: {resource: limits.cpu}}]}}]}
    volume-projected: {volumes: [{name: a, projected: {sources: [{serviceAccountToken: {expirationSeconds: 1}}, {secret: {name: s, items: [{key: k, path: p}]}, configMap: {name: c, items: [{key: k, path: p}]}}]}}]}
    volume-defaults: {volumes: [{name: a, hostPath: {path: /a}}, {name: b, secret: {secretName: s}}, {name: c, emptyDir: {medium: Memory}}, {name: d, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}
    volume-long-driver: {volumes: [{name: a, csi: {driver: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}}]}
    volume-claim-metadata: {volumes: [{name: a, ephemeral: {volumeClaimTemplate: {metadata: {name: a, labels: {a: "b c"}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}
    volume-claim-fraction: {volumes: [{name: a, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100m}}}}}}]}
    volume-overlaps: {volumes: [{name: a, configMap: {name: c, items: [{key: k, path: a/b}, {key: k, path: a}, {key: k, path: ab}]}}, {name: b, secret: {secretName: s, items: [{key: k, path: a/}, {key: k, path: a/b}]}}, {name: c, downwardAPI: {items: [&file {path: a, fieldRef: {fieldPath: metadata.name}}, *file]}}]}
    preferred-value: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: gpu, operator: In, values: [Tesla T4]}]}}]}}}
    nameless-claim: {resourceClaims: [{resourceClaimName: a}], containers: [{name: c, image: i, resources: {claims: [{name: gpu}]}}]}
    volume-empty-projection: {volumes: [{name: a, projected: {sources: [{}]}}]}
    volume-image: {volumes: [{name: a, image: {reference: model}}]}
    volume-git: {volumes: [{name: a, gitRepo: {repository: r}}]}
whole:
  path: pods
  object: *pod
  create:
    app-armor-annotation: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/c: unconfined}}}
    local-app-armor-annotation: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/c: localhost/a}}}
    bad-app-armor-annotation: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/x: bad}}}
    bad-seccomp-annotation: {metadata: {annotations: {seccomp.security.alpha.kubernetes.io/pod: x}}}
    climbing-seccomp-annotation: {metadata: {annotations: {container.seccomp.security.alpha.kubernetes.io/c: localhost/../a}}}
    dotted-name: {metadata: {name: a.b}}
    deletion-cost: {metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: x}}}
    label-keys: {metadata: {labels: {a: b}}, spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [a]}]}}
  update:
    image: {spec: {containers: [{name: c, image: "train:2"}], activeDeadlineSeconds: 5}}
    no-image: {spec: {containers: [{name: c, image: ""}]}}
    label: {metadata: {labels: {a: b}}}
    command: {spec: {containers: [{name: c, command: [x]}]}}
    add-container: {spec: {containers: [{name: d, image: i}]}}
    tolerations: {spec: {tolerations: [{key: a, operator: Exists}]}}
    add-gate: {spec: {schedulingGates: [{name: a}]}}
  status:
    running: {phase: Running, podIP: 10.0.0.1}
    qos: {qosClass: Guaranteed}
    two-addresses: {podIPs: [{ip: 10.0.0.1}, {ip: 10.0.0.2}]}
    bad-address: {podIP: x}
    bad-condition: {conditions: [{type: "a b", status: "True"}]}
gated:
  path: pods
  object:
    spec: {containers: [{name: c, image: i}], schedulingGates: [{name: g}], nodeSelector: {a: b}, activeDeadlineSeconds: 9, automountServiceAccountToken: false}
  update:
    narrowed: {spec: {schedulingGates: null, nodeSelector: {c: d}}}
    widened: {spec: {nodeSelector: {a: null}}}
    longer: {spec: {activeDeadlineSeconds: 10}}
    endless: {spec: {activeDeadlineSeconds: null}}
