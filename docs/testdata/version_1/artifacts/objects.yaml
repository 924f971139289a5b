kind: PyTorchJob
apiVersion: kubeflow.org/v1
metadata:
  annotations:
    dist-test.dev/creation: a80e0a354a02f507
  name: train
  namespace: default
  uid: '119a72d1-74c9-4f6a-ac01-1cdd9474031b'
  creationTimestamp: '2027-01-01T11:15:45Z'
  resourceVersion: '101'
  generation: 1
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
          - name: pytorch
            image: registry.example.com/trainer
            resources:
              limits:
                memory: '1Gi'
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
          - name: pytorch
            image: registry.example.com/trainer
            resources:
              limits:
                memory: '1Gi'
status:
  conditions:
  - type: Created
    status: 'True'
    reason: PyTorchJobCreated
    message: PyTorchJob train is created.
    lastUpdateTime: '2027-01-01T11:15:45Z'
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: Running
    status: 'False'
    reason: PyTorchJobRunning
    message: PyTorchJob train is running.
    lastUpdateTime: '2027-01-01T11:15:45Z'
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: Failed
    status: 'True'
    reason: PyTorchJobFailed
    message: PyTorchJob train is failed because 1 Worker replica(s) failed.
    lastUpdateTime: '2027-01-01T11:29:15Z'
    lastTransitionTime: '2027-01-01T11:29:15Z'
  startTime: '2027-01-01T11:15:45Z'
  replicaStatuses:
    Master:
      active: 1
      selector: training.kubeflow.org/job-name=train,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master
    Worker:
      active: 1
      failed: 1
      selector: training.kubeflow.org/job-name=train,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker
  completionTime: '2027-01-01T11:29:15Z'
---
kind: Pod
apiVersion: v1
metadata:
  name: train-master-0
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-type: master
    training.kubeflow.org/replica-index: '0'
    training.kubeflow.org/job-role: master
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    name: train
    uid: '119a72d1-74c9-4f6a-ac01-1cdd9474031b'
    controller: true
    blockOwnerDeletion: true
  uid: '451abd81-f1d6-4ed6-a7f5-e837d70820fe'
  creationTimestamp: '2027-01-01T11:15:45Z'
  generation: 1
  resourceVersion: '63'
spec:
  containers:
  - name: pytorch
    image: registry.example.com/trainer
    resources:
      limits:
        memory: '1Gi'
      requests:
        memory: '1Gi'
    ports:
    - name: pytorchjob-port
      containerPort: 23456
      protocol: TCP
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: train-master-0
    - name: PET_MASTER_ADDR
      value: train-master-0
    - name: WORLD_SIZE
      value: '3'
    - name: RANK
      value: '0'
    - name: PET_NODE_RANK
      value: '0'
    - name: PET_NPROC_PER_NODE
      value: auto
    - name: PET_NNODES
      value: '3'
    imagePullPolicy: Always
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - name: kube-api-access-nw8h9
      readOnly: true
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
  restartPolicy: Never
  dnsPolicy: ClusterFirst
  schedulerName: default-scheduler
  securityContext: {}
  terminationGracePeriodSeconds: 30
  enableServiceLinks: true
  serviceAccountName: default
  serviceAccount: default
  volumes:
  - name: kube-api-access-nw8h9
    projected:
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          name: kube-root-ca.crt
          items:
          - key: ca.crt
            path: ca.crt
      - downwardAPI:
          items:
          - path: namespace
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
      defaultMode: 420
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  tolerations:
  - key: node.kubernetes.io/not-ready
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  - key: node.kubernetes.io/unreachable
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  nodeName: cpu-0
status:
  phase: Running
  qosClass: Burstable
  conditions:
  - type: PodReadyToStartContainers
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: Initialized
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: Ready
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: ContainersReady
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: PodScheduled
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  hostIP: '172.18.0.2'
  hostIPs:
  - ip: '172.18.0.2'
  startTime: '2027-01-01T11:15:45Z'
  podIP: '10.244.0.2'
  podIPs:
  - ip: '10.244.0.2'
  observedGeneration: 1
  containerStatuses:
  - name: pytorch
    state:
      running:
        startedAt: '2027-01-01T11:15:45Z'
    lastState: {}
    ready: true
    restartCount: 0
    image: registry.example.com/trainer:latest
    imageID: registry.example.com/trainer@sha256:17d668e24c04ddaadad53370cb7e496619d398993cba8cbeac826c7321f7311d
    started: true
    containerID: containerd://ae6c4de787f385aed42a38c596d8e5b63b607ce47499d85ab58fb532601cd5c1
    resources:
      limits:
        memory: '1Gi'
      requests:
        memory: '1Gi'
    allocatedResources:
      memory: '1Gi'
    volumeMounts:
    - name: kube-api-access-nw8h9
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      readOnly: true
      recursiveReadOnly: Disabled
---
kind: Pod
apiVersion: v1
metadata:
  name: train-worker-0
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: '0'
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    name: train
    uid: '119a72d1-74c9-4f6a-ac01-1cdd9474031b'
    controller: true
    blockOwnerDeletion: true
  uid: '4f426dcb-b394-4b36-ab2d-420f0f88080b'
  creationTimestamp: '2027-01-01T11:15:45Z'
  generation: 1
  resourceVersion: '71'
spec:
  containers:
  - name: pytorch
    image: registry.example.com/trainer
    resources:
      limits:
        memory: '1Gi'
      requests:
        memory: '1Gi'
    ports:
    - name: pytorchjob-port
      containerPort: 23456
      protocol: TCP
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: train-master-0
    - name: PET_MASTER_ADDR
      value: train-master-0
    - name: WORLD_SIZE
      value: '3'
    - name: RANK
      value: '1'
    - name: PET_NODE_RANK
      value: '1'
    - name: PET_NPROC_PER_NODE
      value: auto
    - name: PET_NNODES
      value: '3'
    imagePullPolicy: Always
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - name: kube-api-access-tnhgh
      readOnly: true
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
  restartPolicy: Never
  initContainers:
  - name: init-pytorch
    image: alpine:3.10
    imagePullPolicy: IfNotPresent
    command:
    - sh
    - '-c'
    - 'for try in $(seq 100); do nslookup train-master-0 2>/dev/null | grep -q ^Name:
      && exit 0; echo waiting for master; sleep 2; done; exit 1'
    resources:
      limits:
        cpu: '100m'
        memory: '20Mi'
      requests:
        cpu: '50m'
        memory: '10Mi'
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - name: kube-api-access-tnhgh
      readOnly: true
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
  dnsPolicy: ClusterFirst
  schedulerName: default-scheduler
  securityContext: {}
  terminationGracePeriodSeconds: 30
  enableServiceLinks: true
  serviceAccountName: default
  serviceAccount: default
  volumes:
  - name: kube-api-access-tnhgh
    projected:
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          name: kube-root-ca.crt
          items:
          - key: ca.crt
            path: ca.crt
      - downwardAPI:
          items:
          - path: namespace
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
      defaultMode: 420
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  tolerations:
  - key: node.kubernetes.io/not-ready
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  - key: node.kubernetes.io/unreachable
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  nodeName: cpu-0
status:
  phase: Running
  qosClass: Burstable
  conditions:
  - type: PodReadyToStartContainers
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: Initialized
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: Ready
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: ContainersReady
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: PodScheduled
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  hostIP: '172.18.0.2'
  hostIPs:
  - ip: '172.18.0.2'
  startTime: '2027-01-01T11:15:45Z'
  podIP: '10.244.0.3'
  podIPs:
  - ip: '10.244.0.3'
  observedGeneration: 1
  initContainerStatuses:
  - name: init-pytorch
    state:
      terminated:
        exitCode: 0
        reason: Completed
        startedAt: '2027-01-01T11:15:45Z'
        finishedAt: '2027-01-01T11:15:45Z'
        containerID: containerd://e425244747fface72594b072b59b751d3ae7ce53c754c7a0f15acc32f9c6fdd3
    lastState: {}
    ready: true
    restartCount: 0
    image: docker.io/library/alpine:3.10
    imageID: docker.io/library/alpine@sha256:893508257aab438fe260c1583ada711813aaaf87f57ad8ca75d1b743d9d19958
    started: false
    containerID: containerd://e425244747fface72594b072b59b751d3ae7ce53c754c7a0f15acc32f9c6fdd3
    resources:
      limits:
        cpu: '100m'
        memory: '20Mi'
      requests:
        cpu: '50m'
        memory: '10Mi'
    allocatedResources:
      cpu: '50m'
      memory: '10Mi'
    volumeMounts:
    - name: kube-api-access-tnhgh
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      readOnly: true
      recursiveReadOnly: Disabled
  containerStatuses:
  - name: pytorch
    state:
      running:
        startedAt: '2027-01-01T11:15:45Z'
    lastState: {}
    ready: true
    restartCount: 0
    image: registry.example.com/trainer:latest
    imageID: registry.example.com/trainer@sha256:17d668e24c04ddaadad53370cb7e496619d398993cba8cbeac826c7321f7311d
    started: true
    containerID: containerd://cf633e7e22a34b26b9c361546ac6b9ae811ac1bd4b95aeff5e7352504b539312
    resources:
      limits:
        memory: '1Gi'
      requests:
        memory: '1Gi'
    allocatedResources:
      memory: '1Gi'
    volumeMounts:
    - name: kube-api-access-tnhgh
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      readOnly: true
      recursiveReadOnly: Disabled
---
kind: Pod
apiVersion: v1
metadata:
  name: train-worker-1
  namespace: default
  labels:
    training.kubeflow.org/job-name: train
    training.kubeflow.org/operator-name: pytorchjob-controller
    training.kubeflow.org/replica-type: worker
    training.kubeflow.org/replica-index: '1'
  ownerReferences:
  - apiVersion: kubeflow.org/v1
    kind: PyTorchJob
    name: train
    uid: '119a72d1-74c9-4f6a-ac01-1cdd9474031b'
    controller: true
    blockOwnerDeletion: true
  uid: b774eb52-48db-40af-a215-8370d269a9a5
  creationTimestamp: '2027-01-01T11:15:45Z'
  generation: 1
  resourceVersion: '99'
spec:
  containers:
  - name: pytorch
    image: registry.example.com/trainer
    resources:
      limits:
        memory: '1Gi'
      requests:
        memory: '1Gi'
    ports:
    - name: pytorchjob-port
      containerPort: 23456
      protocol: TCP
    env:
    - name: PYTHONUNBUFFERED
      value: '1'
    - name: MASTER_PORT
      value: '23456'
    - name: PET_MASTER_PORT
      value: '23456'
    - name: MASTER_ADDR
      value: train-master-0
    - name: PET_MASTER_ADDR
      value: train-master-0
    - name: WORLD_SIZE
      value: '3'
    - name: RANK
      value: '2'
    - name: PET_NODE_RANK
      value: '2'
    - name: PET_NPROC_PER_NODE
      value: auto
    - name: PET_NNODES
      value: '3'
    imagePullPolicy: Always
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - name: kube-api-access-mrzj2
      readOnly: true
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
  restartPolicy: Never
  initContainers:
  - name: init-pytorch
    image: alpine:3.10
    imagePullPolicy: IfNotPresent
    command:
    - sh
    - '-c'
    - 'for try in $(seq 100); do nslookup train-master-0 2>/dev/null | grep -q ^Name:
      && exit 0; echo waiting for master; sleep 2; done; exit 1'
    resources:
      limits:
        cpu: '100m'
        memory: '20Mi'
      requests:
        cpu: '50m'
        memory: '10Mi'
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - name: kube-api-access-mrzj2
      readOnly: true
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
  dnsPolicy: ClusterFirst
  schedulerName: default-scheduler
  securityContext: {}
  terminationGracePeriodSeconds: 30
  enableServiceLinks: true
  serviceAccountName: default
  serviceAccount: default
  volumes:
  - name: kube-api-access-mrzj2
    projected:
      sources:
      - serviceAccountToken:
          expirationSeconds: 3607
          path: token
      - configMap:
          name: kube-root-ca.crt
          items:
          - key: ca.crt
            path: ca.crt
      - downwardAPI:
          items:
          - path: namespace
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
      defaultMode: 420
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  tolerations:
  - key: node.kubernetes.io/not-ready
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  - key: node.kubernetes.io/unreachable
    operator: Exists
    effect: NoExecute
    tolerationSeconds: 300
  nodeName: cpu-0
status:
  phase: Failed
  qosClass: Burstable
  conditions:
  - type: PodReadyToStartContainers
    observedGeneration: 1
    status: 'False'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:29:15Z'
  - type: Initialized
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  - type: Ready
    observedGeneration: 1
    status: 'False'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:29:15Z'
    reason: PodFailed
  - type: ContainersReady
    observedGeneration: 1
    status: 'False'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:29:15Z'
    reason: PodFailed
  - type: PodScheduled
    observedGeneration: 1
    status: 'True'
    lastProbeTime: null
    lastTransitionTime: '2027-01-01T11:15:45Z'
  hostIP: '172.18.0.2'
  hostIPs:
  - ip: '172.18.0.2'
  startTime: '2027-01-01T11:15:45Z'
  podIP: '10.244.0.4'
  podIPs:
  - ip: '10.244.0.4'
  observedGeneration: 1
  initContainerStatuses:
  - name: init-pytorch
    state:
      terminated:
        exitCode: 0
        reason: Completed
        startedAt: '2027-01-01T11:15:45Z'
        finishedAt: '2027-01-01T11:15:45Z'
        containerID: containerd://c5584b43d0b754ecd5354dbbb59e01a5f0f919bece1acd5faaa71e2760843e00
    lastState: {}
    ready: true
    restartCount: 0
    image: docker.io/library/alpine:3.10
    imageID: docker.io/library/alpine@sha256:893508257aab438fe260c1583ada711813aaaf87f57ad8ca75d1b743d9d19958
    started: false
    containerID: containerd://c5584b43d0b754ecd5354dbbb59e01a5f0f919bece1acd5faaa71e2760843e00
    resources:
      limits:
        cpu: '100m'
        memory: '20Mi'
      requests:
        cpu: '50m'
        memory: '10Mi'
    allocatedResources:
      cpu: '50m'
      memory: '10Mi'
    volumeMounts:
    - name: kube-api-access-mrzj2
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      readOnly: true
      recursiveReadOnly: Disabled
  containerStatuses:
  - name: pytorch
    state:
      terminated:
        exitCode: 137
        reason: OOMKilled
        startedAt: '2027-01-01T11:19:15Z'
        finishedAt: '2027-01-01T11:29:15Z'
        containerID: containerd://6841d7996f0302e0484350597daf0b52402d1ce8763f6a319ac60c9481d3b4eb
    lastState: {}
    ready: false
    restartCount: 0
    image: registry.example.com/trainer:latest
    imageID: registry.example.com/trainer@sha256:17d668e24c04ddaadad53370cb7e496619d398993cba8cbeac826c7321f7311d
    started: false
    containerID: containerd://6841d7996f0302e0484350597daf0b52402d1ce8763f6a319ac60c9481d3b4eb
    resources:
      limits:
        memory: '1Gi'
      requests:
        memory: '1Gi'
    allocatedResources:
      memory: '1Gi'
    volumeMounts:
    - name: kube-api-access-mrzj2
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      readOnly: true
      recursiveReadOnly: Disabled
