"""Plain DDP: torchrun --nproc-per-node 2 pipelines/train_ddp.py manifests/crops-12 [EPOCHS [WORKERS]]

Run it again with more epochs, and it goes on from its checkpoint.
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # imported after init_process_group, as DDP would, it holds the group for ever
from torch.nn import functional as F
from torch.utils.data import DataLoader

from mtcnn_data import CropLoader
from mtcnn_models import PNet

CHECKPOINT = Path("ddp.pt")


def train(loader, epochs=2, workers=0):
    net = PNet()
    optimiser = torch.optim.Adam(net.parameters())
    first_epoch = 0
    if CHECKPOINT.exists():
        saved = torch.load(CHECKPOINT, weights_only=True)
        net.load_state_dict(saved["net"])
        optimiser.load_state_dict(saved["optimiser"])
        first_epoch = saved["epochs"]
    parallel = torch.nn.parallel.DistributedDataParallel(net)
    batches = DataLoader(loader, batch_size=None, num_workers=workers)

    for epoch in range(first_epoch, epochs):
        loader.set_epoch(epoch)
        seen = []
        for batch in batches:  # every rank takes len(loader) steps, so none waits for ever
            losses = F.cross_entropy(parallel(batch.images).logits, (batch.labels > 0).long(), reduction="none")
            optimiser.zero_grad()
            losses.where(batch.labels <= 1, 0).mean().backward()  # negatives and positives
            optimiser.step()
            seen += batch.rows.tolist()
        if dist.get_rank() == 0:
            torch.save({"net": net.state_dict(), "optimiser": optimiser.state_dict(), "epochs": epoch + 1}, CHECKPOINT)
        everyone = [None] * dist.get_world_size()
        dist.all_gather_object(everyone, seen)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: {len(set().union(*everyone))} rows, {sum(map(len, everyone))} samples")


if __name__ == "__main__":
    loader = CropLoader(sys.argv[1], batch_size=256)  # takes its rank from the process group, once there is one
    dist.init_process_group("gloo")  # "nccl" on GPUs
    train(loader, *map(int, sys.argv[2:]))
    dist.destroy_process_group()
