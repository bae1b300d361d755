"""Trains boosted trees on data that is split between the replicas.

The master runs XGBoost's tracker, through which all find each other, and trains
too. They sum their histograms for every split, so all grow the same trees.
"""

import os
import socket
import sys
import time

import numpy as np
import xgboost
from numpy.typing import NDArray
from xgboost import collective
from xgboost.tracker import RabitTracker

FEATURES = 8
ROUNDS = 10
GOOD_ACCURACY = 0.9
TRACKER_PATIENCE_SECONDS = 300


def make_examples(count: int, seed: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Draws points, labelled by whether they lie near the first two features' origin."""
    points = np.random.default_rng(seed).normal(size=(count, FEATURES))
    return points, np.linalg.norm(points[:, :2], axis=1) < 1.2


def resolve(name: str) -> str:
    """Gives a peer's address. On a cluster, its name exists only once it has started."""
    deadline = time.monotonic() + TRACKER_PATIENCE_SECONDS
    while True:
        try:
            return socket.gethostbyname(name)
        except socket.gaierror:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def train() -> float:
    """Trains in step with the other replicas, and gives the accuracy on held-out data."""
    rank, replicas = collective.get_rank(), collective.get_world_size()
    points, labels = make_examples(8192, seed=1)
    shard = xgboost.DMatrix(points[rank::replicas], labels[rank::replicas], nthread=1)
    print(f"training as rank {rank} of {replicas}, on {shard.num_row()} of {len(points)} rows")

    history: dict[str, dict[str, list[float]]] = {}
    model = xgboost.train(
        {"objective": "binary:logistic", "max_depth": 5, "nthread": 1},
        shard,
        ROUNDS,
        evals=[(shard, "train")],  # the loss is over all the shards
        evals_result=history,
        verbose_eval=False,
    )
    for epoch, loss in enumerate(history["train"]["logloss"], start=1):
        print(f"epoch {epoch}/{ROUNDS}  loss {loss:.4f}")

    points, labels = make_examples(2048, seed=2)
    return float(np.mean((model.predict(xgboost.DMatrix(points, nthread=1)) > 0.5) == labels))


def main() -> None:
    address, port = resolve(os.environ["MASTER_ADDR"]), int(os.environ["MASTER_PORT"])
    rank = int(os.environ["RANK"])
    tracker = None
    if rank == 0:
        tracker = RabitTracker(int(os.environ["WORLD_SIZE"]), address, port, sortby="task")
        tracker.start()

    with collective.CommunicatorContext(
        dmlc_tracker_uri=address,
        dmlc_tracker_port=port,
        dmlc_task_id=f"{rank:06}",  # ranks are given in the order of these texts
        dmlc_retry=10,  # the tracker may not be up yet
    ):
        accuracy = train()
        print(f"held-out accuracy {accuracy:.2f}")
    if tracker:
        tracker.wait_for()  # the job ends when the master does
    if accuracy < GOOD_ACCURACY:
        sys.exit(f"the model did not reach an accuracy of {GOOD_ACCURACY}")


if __name__ == "__main__":
    main()
