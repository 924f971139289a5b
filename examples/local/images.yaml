# What stands in for the image of production.yaml. Paths are relative to this file.
version: 1
images:
  - image: registry.example.com/ml/trainer
    command: python /app/fit_line.py
    paths: {/app: .}
