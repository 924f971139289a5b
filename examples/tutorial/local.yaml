# Under --local, this folder stands in for /app of the image.
version: 1
images:
  - image: registry.example.com/trainer
    paths: {/app: .}
objects:
  - secret/tracker-token
