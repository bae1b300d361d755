"""Trains a classifier with MultiWorkerMirroredStrategy.

Every worker runs this script on its shard of the data. Each has a copy of the
model, and they sum their gradients at every step. With CHECKPOINT_DIR, which all
workers share, a job that is restarted carries on from its last checkpoint.
"""

import os
import shutil
import sys
import tempfile

import tensorflow as tf

FEATURES = 8
STEPS = 300
STEPS_PER_REPORT = 10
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


def train(strategy: tf.distribute.Strategy, directory: str | None) -> tf.keras.Model:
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
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    if directory and (latest := tf.train.latest_checkpoint(directory)):
        checkpoint.restore(latest).expect_partial()
        print(f"resuming after {int(optimizer.iterations.numpy())} steps", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        # All workers must take part in a save, but only worker 0's copy is kept.
        keeps = directory and strategy.cluster_resolver.task_id == 0
        manager = tf.train.CheckpointManager(
            checkpoint, directory if keeps else scratch, max_to_keep=2
        )
        for done in range(int(optimizer.iterations.numpy()), STEPS, STEPS_PER_REPORT):
            loss = (
                sum(float(traced_step(batches)) for _ in range(STEPS_PER_REPORT)) / STEPS_PER_REPORT
            )
            if directory:
                manager.save()
            print(f"step {done + STEPS_PER_REPORT}/{STEPS}  loss {loss:.4f}", flush=True)
        # The next run starts afresh.
        shutil.rmtree(manager.directory, ignore_errors=True)
    return model


def main() -> None:
    # This reads TF_CONFIG and waits for the peers. It must come before any other operation.
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    print(f"training with {strategy.num_replicas_in_sync} replicas in sync", flush=True)
    model = train(strategy, os.environ.get("CHECKPOINT_DIR"))

    points, labels = make_examples(2048, seed=2)
    accuracy = float(tf.reduce_mean(tf.cast((model(points) > 0) == (labels > 0), tf.float32)))
    print(f"held-out accuracy {accuracy:.2f}", flush=True)
    if accuracy < GOOD_ACCURACY:
        sys.exit(f"the model did not reach an accuracy of {GOOD_ACCURACY}")


if __name__ == "__main__":
    main()
