"""The scheduler, the kubelet and its container runtimes."""
