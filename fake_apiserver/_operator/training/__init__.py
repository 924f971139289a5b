"""The seven kinds of kubeflow.org/v1."""
