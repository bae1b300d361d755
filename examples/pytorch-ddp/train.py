"""Trains a classifier with DistributedDataParallel, over gloo.

Every replica runs this script on its shard of the data. Each has a copy of the
model, and they average their gradients at every step.
"""

import sys

import torch
import torch.distributed as dist
from torch import nn

FEATURES = 8
EPOCHS = 5
STEPS_PER_EPOCH = 60
BATCH_SIZE_PER_REPLICA = 64
GOOD_ACCURACY = 0.9


def make_examples(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Draws points, labelled by whether they lie near the first two features' origin."""
    points = torch.randn(count, FEATURES, generator=torch.Generator().manual_seed(seed))
    return points, (points[:, :2].norm(dim=1, keepdim=True) < 1.2).float()


def train(rank: int, replicas: int) -> nn.Module:
    """Trains in step with the other replicas."""
    points, labels = (tensor[rank::replicas] for tensor in make_examples(8192, seed=1))
    model = nn.Sequential(nn.Linear(FEATURES, 32), nn.ReLU(), nn.Linear(32, 1))
    shared = nn.parallel.DistributedDataParallel(model)  # all start from rank 0's weights
    optimizer = torch.optim.Adam(shared.parameters(), lr=0.01)

    for epoch in range(1, EPOCHS + 1):
        total = torch.zeros(())
        for batch in torch.randint(len(points), (STEPS_PER_EPOCH, BATCH_SIZE_PER_REPLICA)):
            optimizer.zero_grad()
            logits = shared(points[batch])
            loss = nn.functional.binary_cross_entropy_with_logits(logits, labels[batch])
            loss.backward()
            optimizer.step()
            total += loss.detach()
        dist.all_reduce(total)
        print(f"epoch {epoch}/{EPOCHS}  loss {float(total) / STEPS_PER_EPOCH / replicas:.4f}")
    return model


def main() -> None:
    # This reads MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE, and waits for the peers.
    dist.init_process_group("gloo")
    rank, replicas = dist.get_rank(), dist.get_world_size()
    print(f"training as rank {rank} of {replicas}")
    torch.manual_seed(rank)
    torch.set_num_threads(1)  # the model is too small for more to help
    model = train(rank, replicas)

    points, labels = make_examples(2048, seed=2)
    accuracy = float(((model(points) > 0) == (labels > 0)).float().mean())
    print(f"held-out accuracy {accuracy:.2f}")
    dist.barrier()  # the job ends when the master does
    dist.destroy_process_group()
    if accuracy < GOOD_ACCURACY:
        sys.exit(f"the model did not reach an accuracy of {GOOD_ACCURACY}")


if __name__ == "__main__":
    main()
