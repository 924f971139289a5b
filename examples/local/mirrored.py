"""Fits y = 3x + 1 with TensorFlow's MultiWorkerMirroredStrategy, which reads TF_CONFIG."""

import tensorflow as tf


def main() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    rank, size = strategy.cluster_resolver.task_id, strategy.num_replicas_in_sync
    tf.random.set_seed(rank)  # Only communication can make the workers' weights agree.
    with strategy.scope():
        weights = tf.Variable([0.0, 0.0], aggregation=tf.VariableAggregation.MEAN)

    def train() -> tf.Tensor:
        inputs = tf.random.normal([64])
        with tf.GradientTape() as tape:
            errors = weights[0] * inputs + weights[1] - (3 * inputs + 1)
            loss = tf.reduce_mean(errors**2)
        weights.assign_sub(0.02 * tape.gradient(loss, weights))
        return loss

    run_step = tf.function(lambda: strategy.reduce("MEAN", strategy.run(train), axis=None))
    for step in range(100):
        loss = run_step()
        if step % 10 == 0:
            print(f"step {step} loss {loss:.6f}", flush=True)
    print(f"rank {rank} of {size} weights {weights[0]:.6f} {weights[1]:.6f}")


if __name__ == "__main__":
    main()
