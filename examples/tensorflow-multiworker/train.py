"""Trains a classifier with MultiWorkerMirroredStrategy.

Every worker runs this script on its shard of the data. Each has a copy of the
model, and they sum their gradients at every step.
"""

import sys

import tensorflow as tf

FEATURES = 8
EPOCHS = 5
STEPS_PER_EPOCH = 60
BATCH_SIZE_PER_REPLICA = 64
GOOD_ACCURACY = 0.9


def make_examples(count: int, seed: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Draws points, labelled by whether they lie near the first two features' origin."""
    points = tf.random.stateless_normal((count, FEATURES), seed=(seed, 0))
    return points, tf.cast(tf.norm(points[:, :2], axis=1, keepdims=True) < 1.2, tf.float32)


def make_shard(context: tf.distribute.InputContext) -> tf.data.Dataset:
    """Gives this worker its part of the data."""
    examples = tf.data.Dataset.from_tensor_slices(make_examples(8192, seed=1))
    shard = examples.shard(context.num_input_pipelines, context.input_pipeline_id)
    return shard.shuffle(8192).repeat().batch(BATCH_SIZE_PER_REPLICA)


def train(strategy: tf.distribute.Strategy) -> tf.keras.Model:
    """Trains in step with the other workers."""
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
            loss = tf.nn.compute_average_loss(losses)  # over all the workers' examples
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    def step(batches: tf.distribute.DistributedIterator) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(learn, args=next(batches)), axis=None)

    traced_step = tf.function(step)
    batches = iter(strategy.distribute_datasets_from_function(make_shard))
    for epoch in range(1, EPOCHS + 1):
        loss = sum(float(traced_step(batches)) for _ in range(STEPS_PER_EPOCH)) / STEPS_PER_EPOCH
        print(f"epoch {epoch}/{EPOCHS}  loss {loss:.4f}", flush=True)
    return model


def main() -> None:
    # This reads TF_CONFIG and waits for the peers. It must come before any other operation.
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    print(f"training with {strategy.num_replicas_in_sync} replicas in sync", flush=True)
    model = train(strategy)

    points, labels = make_examples(2048, seed=2)
    accuracy = float(tf.reduce_mean(tf.cast((model(points) > 0) == (labels > 0), tf.float32)))
    print(f"held-out accuracy {accuracy:.2f}", flush=True)
    if accuracy < GOOD_ACCURACY:
        sys.exit(f"the model did not reach an accuracy of {GOOD_ACCURACY}")


if __name__ == "__main__":
    main()
