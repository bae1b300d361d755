"""Trains a classifier with ParameterServerStrategy.

Every replica runs this script. PS and workers only serve; the chief builds the
model, whose variables live on the PS, and hands training steps to the workers.
"""

import os
import sys

import tensorflow as tf

FEATURES = 8
EPOCHS = 5
STEPS_PER_EPOCH = 60
BATCH_SIZE = 128
GOOD_ACCURACY = 0.9


def make_examples(count: int, seed: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Draws points, labelled by whether their first two features have the same sign."""
    points = tf.random.stateless_normal((count, FEATURES), seed=(seed, 0))
    return points, tf.cast(points[:, :1] * points[:, 1:2] > 0, tf.float32)


def make_dataset() -> tf.data.Dataset:
    """Runs on each worker. Any worker may get any step, so each shuffles all the data."""
    examples = tf.data.Dataset.from_tensor_slices(make_examples(8192, seed=1))
    return examples.shuffle(8192).repeat().batch(BATCH_SIZE)


def serve(resolver: tf.distribute.cluster_resolver.TFConfigClusterResolver) -> None:
    """Does what the chief asks, until the job is stopped."""
    server = tf.distribute.Server(
        resolver.cluster_spec(),
        job_name=resolver.task_type,
        task_index=resolver.task_id,
        protocol="grpc",
    )
    server.join()


def train(resolver: tf.distribute.cluster_resolver.TFConfigClusterResolver) -> float:
    """Coordinates the training, and returns the accuracy on held-out data."""
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model = tf.keras.Sequential(
            [
                tf.keras.Input((FEATURES,)),
                tf.keras.layers.Dense(32, activation="relu"),
                tf.keras.layers.Dense(1),
            ]
        )
        optimizer = tf.keras.optimizers.Adam(0.01)
        optimizer.build(model.trainable_variables)

    def learn(points: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, model(points, training=True))
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    def step(batches: tf.data.Iterator) -> tf.Tensor:
        return strategy.reduce("MEAN", strategy.run(learn, args=next(batches)), axis=None)

    traced_step = tf.function(step)
    batches = iter(coordinator.create_per_worker_dataset(make_dataset))
    for epoch in range(1, EPOCHS + 1):
        losses = [coordinator.schedule(traced_step, (batches,)) for _ in range(STEPS_PER_EPOCH)]
        coordinator.join()
        loss = sum(coordinator.fetch(losses)) / STEPS_PER_EPOCH
        print(f"epoch {epoch}/{EPOCHS}  loss {loss:.4f}", flush=True)

    points, labels = make_examples(2048, seed=2)
    return float(tf.reduce_mean(tf.cast((model(points) > 0) == (labels > 0), tf.float32)))


def main() -> None:
    # Lets the chief notice a lost peer, rather than wait for it.
    os.environ.setdefault("GRPC_FAIL_FAST", "use_caller")
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type in ("ps", "worker"):
        serve(resolver)
    elif resolver.task_type == "chief":
        accuracy = train(resolver)
        print(f"held-out accuracy {accuracy:.2f}", flush=True)
        if accuracy < GOOD_ACCURACY:
            sys.exit(f"the model did not reach an accuracy of {GOOD_ACCURACY}")
    else:
        sys.exit("TF_CONFIG must make this a chief, PS or worker: run `tfrun up tfjob.yaml`")


if __name__ == "__main__":
    main()
