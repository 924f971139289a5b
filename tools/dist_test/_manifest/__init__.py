"""Reads manifests as people save them: files, templates, kustomize folders and dicts."""
