"""Lightning on two ranks: python pipelines/train_lightning.py manifests/crops-12 [EPOCHS [WORKERS]]

Run it again with more epochs, and it goes on from its checkpoint. It needs `pip install lightning`.
"""

import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.nn import functional as F

from mtcnn_data import CropLoader
from mtcnn_models import PNet

CHECKPOINT = Path("checkpoints/pnet.ckpt")


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = PNet()

    def training_step(self, batch):
        losses = F.cross_entropy(self.net(batch.images).logits, (batch.labels > 0).long(), reduction="none")
        return losses.where(batch.labels <= 1, 0).mean()  # negatives and positives

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def train(loader, epochs=2, workers=0):
    saver = ModelCheckpoint(CHECKPOINT.parent, CHECKPOINT.stem, enable_version_counter=False)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=epochs, callbacks=saver, logger=False)
    # Lightning sets the epoch of these batches, and saves their position. A plain DataLoader would hide both from it.
    batches = loader.with_workers(workers) if workers else loader
    trainer.fit(Classifier(), batches, ckpt_path=CHECKPOINT if CHECKPOINT.exists() else None, weights_only=True)


if __name__ == "__main__":
    train(CropLoader(sys.argv[1], batch_size=256), *map(int, sys.argv[2:]))
