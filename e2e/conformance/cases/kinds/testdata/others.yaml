config:
  path: configmaps
  object: {data: {a: b}, immutable: true}
  create:
    bad-key: {data: {a/b: c}}
    key-twice: {binaryData: {a: YQ==}}
  update:
    frozen: {data: {a: c}, immutable: false}
    relabelled: {metadata: {labels: {a: b}}}
secret:
  path: secrets
  object: {data: {a: YQ==}}
  create:
    string-data: {stringData: {a: b, c: d}}
    bad-key: {stringData: {"..": b}}
    tls: {type: kubernetes.io/tls}
    tls-garbage: {type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: b}}
    registry: {type: kubernetes.io/dockerconfigjson}
    registry-garbage: {type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: x}}
    token: {type: kubernetes.io/service-account-token}
    empty-key: {type: kubernetes.io/ssh-auth, data: {ssh-privatekey: ""}}
    basic: {type: kubernetes.io/basic-auth}
  update:
    type: {type: other}
account:
  path: serviceaccounts
  object: {}
  create:
    mountable: &mountable {metadata: {annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}}
  update:
    made-mountable: *mountable
claim:
  path: persistentvolumeclaims
  object:
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  at: [spec]
  create:
    defaults: {}
    empty: {accessModes: null, resources: null}
    values: {accessModes: [RWO, ReadWriteOncePod, ReadOnlyMany], resources: {requests: {storage: 0}}, volumeMode: x, storageClassName: A}
    bad-source-group: {dataSourceRef: {apiGroup: A, kind: K, name: b}, volumeAttributesClassName: A}
    foreign-source: {dataSourceRef: {kind: PersistentVolumeClaim, name: b, namespace: other}}
    fractions: {resources: {requests: {storage: 100m}, limits: {storage: 200m}}}
    two-sources: {dataSource: {kind: PersistentVolumeClaim, name: b}, dataSourceRef: {kind: PersistentVolumeClaim, name: c}}
    clone: {dataSource: {kind: PersistentVolumeClaim, name: b}}
  update:
    grown: {spec: {resources: {requests: {storage: 2Gi}}}}
quota:
  path: resourcequotas
  object: {spec: {hard: {pods: 1}}}
  at: [spec]
  create:
    gpu: {hard: {gpu: 1}}
    fraction: {hard: {pods: 1.5}}
    negative: {hard: {cpu: -1}}
    scopes: {hard: {cpu: 1}, scopes: [BestEffort, NotBestEffort, x]}
    selector: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In}]}}
  update:
    scopes: {spec: {scopes: [BestEffort]}}
limits:
  path: limitranges
  object: {}
  create:
    defaults: {spec: {limits: [{type: Container, max: {cpu: 2}, min: {memory: 1Mi}}]}}
    ratio: {spec: {limits: [{type: Container, max: {cpu: 2}, min: {cpu: 1}, maxLimitRequestRatio: {cpu: 3}}]}}
    order: {spec: {limits: [{type: Container, max: {cpu: 1}, min: {cpu: 2}}, {type: Pod, default: {cpu: 1}}, {type: x}]}}
event:
  path: events
  object: {involvedObject: {kind: Pod, name: p}}
  create:
    elsewhere: {involvedObject: {namespace: other}}
    timed: {eventTime: "2020-01-01T00:00:00.000000Z"}
newer-event:
  path: events.k8s.io/v1/events
  object: {eventTime: "2020-01-01T00:00:00.000000Z", regarding: {namespace: x}, type: Normal, reason: r, action: a, reportingController: c, reportingInstance: i}
  create:
    valid: {note: hello}
    untimed: {eventTime: null, type: x, deprecatedCount: 1}
    short-series: {series: {count: 1}, action: null}
  update:
    note: {note: other}
replication:
  path: replicationcontrollers
  object:
    spec:
      replicas: 0
      template: &template
        metadata: {labels: {a: b}}
        spec: {containers: [{name: c, image: "i:1"}]}
  at: [spec]
  create:
    defaults: {replicas: null}
    no-template: {template: null}
    mismatch: {selector: {a: c}, replicas: -1}
    never: {template: {spec: {restartPolicy: Never, activeDeadlineSeconds: 1}}}
  update:
    negative: {spec: {replicas: -1}}
deployment:
  path: apps/v1/deployments
  object: &workload
    spec: {selector: {matchLabels: {a: b}}, template: *template}
  at: [spec]
  create:
    no-selector: {selector: null}
    mismatch: {selector: {matchLabels: {a: c}}, replicas: -1}
    never: {template: {spec: {restartPolicy: Never}}}
    stuck: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0}}, minReadySeconds: 700}
    blank-surge: {strategy: {rollingUpdate: {maxSurge: ""}}}
    recreate: {strategy: {type: Recreate, rollingUpdate: {}}}
  update:
    selector: {spec: {selector: {matchLabels: {c: d}}}}
stateful:
  path: apps/v1/statefulsets
  object: *workload
  at: [spec]
  create:
    policies: {podManagementPolicy: x, updateStrategy: {type: x}, serviceName: A}
    no-selector: {selector: null}
    image: {template: {spec: {containers: [{name: c}]}}}
  update:
    service: {spec: {serviceName: s}}
daemon:
  path: apps/v1/daemonsets
  object: *workload
  at: [spec]
  create:
    no-selector: {selector: null}
    surge: {updateStrategy: {rollingUpdate: {maxSurge: 1}}}
role:
  path: rbac.authorization.k8s.io/v1/roles
  object: {}
  create:
    empty-rule: {rules: [{}, {verbs: [get], nonResourceURLs: [/a]}]}
binding:
  path: rbac.authorization.k8s.io/v1/rolebindings
  object: {roleRef: {kind: Role, name: r}}
  create:
    subjects: {roleRef: {kind: x}, subjects: [{kind: x}, {kind: ServiceAccount, name: a, apiGroup: x}]}
  update:
    role: {roleRef: {name: other}}
autoscaler:
  path: autoscaling/v2/horizontalpodautoscalers
  object: {}
  create:
    empty: {spec: {}}
    metrics: {spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 1, metrics: [{type: Resource}]}}
    nameless-metrics: {spec: {scaleTargetRef: &target {apiVersion: apps/v1, kind: Deployment, name: a}, minReplicas: 0, maxReplicas: 1, metrics: [{type: Resource, resource: {}}, {type: Pods, pods: {}}]}}
    behavior: {spec: {scaleTargetRef: *target, maxReplicas: 1, behavior: {scaleUp: {stabilizationWindowSeconds: -1, selectPolicy: x, policies: [{}]}, scaleDown: {stabilizationWindowSeconds: 4000, policies: [{type: Pods, value: 1, periodSeconds: 2000}]}}}}
budget:
  path: policy/v1/poddisruptionbudgets
  object: {}
  create:
    both: {spec: {minAvailable: 120%, maxUnavailable: -1}}
lease:
  path: coordination.k8s.io/v1/leases
  object: {}
  create:
    durations: {spec: {leaseDurationSeconds: 0, leaseTransitions: -1}}
ingress:
  path: networking.k8s.io/v1/ingresses
  object: {}
  create:
    empty: {}
    paths: {spec: {rules: [{http: {paths: [{path: /}, {path: a, pathType: Prefix, backend: {service: {name: s}}}]}}]}}
network:
  path: networking.k8s.io/v1/networkpolicies
  object: {}
  create:
    peers: {spec: {ingress: [{from: [{}, {ipBlock: {cidr: x}}], ports: [{port: 2, endPort: 1}]}], policyTypes: [x]}}
priority:
  path: /apis/scheduling.k8s.io/v1/priorityclasses
  object: {value: 1}
  create:
    too-high: {value: 2000000000}
    reserved: {metadata: {name: system-mine}}
namespace:
  path: /api/v1/namespaces
  object: {}
  create:
    defaults: {}
    dotted: {metadata: {name: a.b}}
    level: {metadata: {labels: {pod-security.kubernetes.io/enforce: strict}}}
node:
  path: /api/v1/nodes
  object: {}
  create:
    defaults: {spec: {podCIDR: 10.0.0.0/24}}
    two-blocks: {spec: {podCIDRs: [10.0.0.0/24, 10.0.1.0/24]}}
    taints: {spec: {taints: [{key: a, effect: x}, {key: a, effect: x}]}}
volume:
  path: /api/v1/persistentvolumes
  object: {}
  create:
    empty: {}
    defaults: {spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /a}}}
storage-class:
  path: /apis/storage.k8s.io/v1/storageclasses
  object: {}
  create:
    empty: {reclaimPolicy: x}
    defaults: {provisioner: example.com/disk}
