"""The entry points of the TensorFlow and Kubeflow test scripts."""
