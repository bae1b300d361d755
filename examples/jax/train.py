"""Trains a classifier with jax.distributed, on CPUs joined by gloo.

Every worker runs this script on its shard of the data. The shards form one
global array, so the compiled step sums the gradients across the workers.
"""

import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

FEATURES = 8
HIDDEN = 32
EXAMPLES_PER_WORKER = 2048
EPOCHS = 5
STEPS_PER_EPOCH = 60
LEARNING_RATE = 1.0
GOOD_ACCURACY = 0.9

Weights = dict[str, jax.Array]


def make_examples(count: int, seed: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Draws points, labelled by whether they lie near the first two features' origin."""
    points = np.random.default_rng(seed).normal(size=(count, FEATURES))
    return points, np.linalg.norm(points[:, :2], axis=1) < 1.2


def initial_weights() -> Weights:
    """Gives the same weights in every worker."""
    inner, outer = jax.random.split(jax.random.key(0))
    return {
        "inner": jax.random.normal(inner, (FEATURES, HIDDEN)) / FEATURES,
        "inner_bias": jnp.zeros(HIDDEN),
        "outer": jax.random.normal(outer, (HIDDEN,)) / HIDDEN**0.5,
        "outer_bias": jnp.zeros(()),
    }


def predict(weights: Weights, points: jax.Array) -> jax.Array:
    hidden = jax.nn.relu(points @ weights["inner"] + weights["inner_bias"])
    return hidden @ weights["outer"] + weights["outer_bias"]


def mean_loss(weights: Weights, points: jax.Array, labels: jax.Array) -> jax.Array:
    logits = predict(weights, points)
    return jnp.mean(jax.nn.softplus(jnp.where(labels, -logits, logits)))


def step(weights: Weights, points: jax.Array, labels: jax.Array) -> tuple[Weights, jax.Array]:
    loss, gradients = jax.value_and_grad(mean_loss)(weights, points, labels)
    return {name: weights[name] - LEARNING_RATE * gradients[name] for name in weights}, loss


def train() -> Weights:
    """Trains in step with the other workers."""
    mesh = Mesh(np.array(jax.devices()), ("workers",))
    split, whole = (
        NamedSharding(mesh, PartitionSpec("workers")),
        NamedSharding(mesh, PartitionSpec()),
    )
    shard = make_examples(EXAMPLES_PER_WORKER, seed=1 + jax.process_index())
    points, labels = (jax.make_array_from_process_local_data(split, part) for part in shard)
    print(f"training on {len(points)} examples, with {jax.process_count()} workers")

    weights = jax.jit(initial_weights, out_shardings=whole)()
    compiled_step = jax.jit(step, out_shardings=whole)
    for epoch in range(1, EPOCHS + 1):
        total = 0.0
        for _ in range(STEPS_PER_EPOCH):
            weights, loss = compiled_step(weights, points, labels)
            total += float(loss)
        print(f"epoch {epoch}/{EPOCHS}  loss {total / STEPS_PER_EPOCH:.4f}")
    return {name: value.addressable_data(0) for name, value in weights.items()}


def main() -> None:
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        coordinator_address=f"{os.environ['COORDINATOR_ADDRESS']}:{os.environ['COORDINATOR_PORT']}",
        num_processes=int(os.environ["NUM_PROCESSES"]),
        process_id=int(os.environ["PROCESS_ID"]),
    )
    weights = train()

    points, labels = make_examples(2048, seed=0)
    accuracy = float(jnp.mean((predict(weights, jnp.asarray(points)) > 0) == labels))
    print(f"held-out accuracy {accuracy:.2f}")
    if accuracy < GOOD_ACCURACY:
        sys.exit(f"the model did not reach an accuracy of {GOOD_ACCURACY}")


if __name__ == "__main__":
    main()
