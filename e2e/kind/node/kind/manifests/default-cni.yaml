# kind applies this file. The entrypoint has already set up the pod network.
apiVersion: v1
kind: ConfigMap
metadata: {name: static-cni, namespace: kube-system}
