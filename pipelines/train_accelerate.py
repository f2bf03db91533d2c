"""Accelerate: torchrun --nproc-per-node 2 pipelines/train_accelerate.py manifests/crops-12 [EPOCHS [WORKERS]]

Run it again with more epochs, and it goes on from its checkpoint. It needs `pip install accelerate`.
"""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch.nn import functional as F
from torch.utils.data import DataLoader

from mtcnn_data import CropLoader
from mtcnn_models import PNet

CHECKPOINTS = Path("accelerate-checkpoints")


def train(loader, epochs=2, workers=0):
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    net = PNet()
    net, optimiser = accelerator.prepare(net, torch.optim.Adam(net.parameters()))
    batches = DataLoader(loader, batch_size=None, num_workers=workers)  # not prepared: it is already this rank's share
    first_epoch = max((int(folder.name) for folder in CHECKPOINTS.glob("*")), default=0)
    if first_epoch:
        accelerator.load_state(CHECKPOINTS / str(first_epoch))

    for epoch in range(first_epoch, epochs):
        loader.set_epoch(epoch)
        for batch in batches:
            batch = send_to_device(batch, accelerator.device)
            losses = F.cross_entropy(net(batch.images).logits, (batch.labels > 0).long(), reduction="none")
            optimiser.zero_grad()
            accelerator.backward(losses.where(batch.labels <= 1, 0).mean())  # negatives and positives
            optimiser.step()
        accelerator.save_state(CHECKPOINTS / str(epoch + 1))
        accelerator.wait_for_everyone()
        accelerator.print(f"epoch {epoch}: {len(loader)} steps on each of {accelerator.num_processes} ranks")
    return accelerator


if __name__ == "__main__":
    train(CropLoader(sys.argv[1], batch_size=256), *map(int, sys.argv[2:])).end_training()
