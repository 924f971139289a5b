new:
  path: services
  object:
    spec: {selector: {a: b}, ports: [{port: 80}]}
  at: [spec]
  create:
    headless: {clusterIP: None, ports: null}
    headless-without-selector: {clusterIP: None, selector: null}
    headless-affinity: {clusterIP: None, sessionAffinity: ClientIP}
    headless-node-port: {clusterIP: None, type: NodePort}
    external-name: {type: ExternalName, externalName: example.com}
    external-nameless: {type: ExternalName, clusterIP: 10.96.0.9}
    no-ports: {ports: null}
    unnamed-ports: {ports: [{port: 1}, {port: 2}]}
    same-ports: {ports: [{name: a, port: 1}, {name: a, port: 1}]}
    bad-port: {ports: [{name: A, port: 70000, protocol: HTTP, targetPort: a_b}]}
    no-port: {ports: [{targetPort: 1}]}
    bad-type: {type: Headless, sessionAffinity: x, internalTrafficPolicy: x, trafficDistribution: x}
    bad-selector: {selector: {a: "b c"}}
    bad-address: {clusterIP: none}
    foreign-address: {clusterIP: 192.168.0.1}
    taken-address: {clusterIP: 10.96.0.1}
    two-addresses: {clusterIP: 10.96.0.8, clusterIPs: [10.96.0.8, 10.96.0.9]}
    ipv6: {ipFamilies: [IPv6]}
    dual-stack: {ipFamilyPolicy: RequireDualStack}
    bad-family: {ipFamilies: [x], ipFamilyPolicy: x}
    node-port-unwanted: {ports: [{port: 1, nodePort: 30001}]}
    node-port-range: {type: NodePort, ports: [{port: 1, nodePort: 80}]}
    balancer-fields: {externalTrafficPolicy: Local, loadBalancerClass: a, loadBalancerSourceRanges: [x], healthCheckNodePort: 30001}
    external-addresses: {externalIPs: [x, 127.0.0.1]}
    affinity: {sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 0}}}
plain:
  path: services
  object:
    spec: {selector: {a: b}, ports: [{port: 80}]}
  create:
    digit-first: {metadata: {name: 1a}}
  update:
    relabelled: {metadata: {labels: {a: b}}}
    address: {spec: {clusterIP: None}}
    address-dropped: {spec: {clusterIP: null, clusterIPs: null}}
    exposed: {spec: {type: NodePort}}
    external: {spec: {type: ExternalName, externalName: example.com}}
    bad-port: {spec: {ports: [{port: 81}]}}
balanced:
  path: services
  object:
    spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {a: b}, ports: [{port: 80}]}
  update:
    relabelled: {metadata: {labels: {a: b}}}
    hidden: {spec: {type: ClusterIP}}
  status:
    ingress: {loadBalancer: {ingress: [{ip: 10.0.0.1}]}}
