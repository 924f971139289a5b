# The format of TensorFlow's benchmark tooling: a bare list.
#   dist-test bench examples/bench/tensorflow.yml --fake
- benchmark_name: resnet50_2
  worker_count: 2
  ps_count: 1
  docker_image: registry.example.com/ml/cnn-benchmarks:v1
  gpus_per_machine: 1
  args:
    model: resnet50
    batch_size: 64
  env_vars:
    TF_CPP_MIN_LOG_LEVEL: 1
