"""An embedded Kubernetes cluster that runs training jobs."""
