"""The Common Expression Language, with the libraries that Kubernetes gives to CRDs."""
