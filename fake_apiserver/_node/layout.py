"""The addresses of the cluster's network. Programs that must start quickly import this too."""

import ipaddress

PODS = ipaddress.IPv4Network("10.244.0.0/14")
SERVICES = ipaddress.IPv4Network("10.96.0.0/16")
LOOPBACK = "127.0.0.1"
DOMAIN = "cluster.local"

# These exist only for pods that have namespaces of their own.
GATEWAY = str(PODS[1])  # It is also the name server.
MACHINE_NAME = "host.dist-test.internal"
MACHINE_ADDRESS = "169.254.1.2"  # It leads to this machine's loopback.
# Where a machine in a cloud is told about itself.
METADATA_ADDRESS = "169.254.169.254"
METADATA_NAME = "metadata.google.internal"
