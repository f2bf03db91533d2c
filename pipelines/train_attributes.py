"""A classifier of CelebA's attributes: python pipelines/train_attributes.py manifests/faces-64 Smiling Eyeglasses

`build-faces` makes a column of each attribute in list_attr_celeba.txt.
"""

import sys

import torch
from torch import nn
from torch.nn import functional as F

from mtcnn_data import FaceLoader

manifest, *attributes = sys.argv[1:]


def inputs_and_targets(batch):
    """Floats of -1..1, and (N, attributes) targets of 0 or 1. A target is NaN where the list does not give it."""
    return batch.images / 127.5 - 1, torch.stack([batch.columns[name].float() for name in attributes], dim=1)


def block(channels, out_channels):
    return nn.Sequential(nn.Conv2d(channels, out_channels, 3, 2, 1), nn.GroupNorm(8, out_channels), nn.ReLU())


torch.manual_seed(0)
options = {"batch_size": 32, "columns": attributes, "transform": inputs_and_targets}
train, val = FaceLoader(manifest, augment=True, **options), FaceLoader(manifest, split="val", **options)
net = nn.Sequential(block(3, 16), block(16, 32), block(32, 64), nn.AdaptiveAvgPool2d(4), nn.Flatten())
net.append(nn.Linear(64 * 4 * 4, len(attributes)))
optimiser = torch.optim.AdamW(net.parameters())

for epoch in range(5):
    train.set_epoch(epoch)
    for images, targets in train:
        known = ~targets.isnan()
        loss = F.binary_cross_entropy_with_logits(net(images)[known], targets[known], reduction="sum")
        optimiser.zero_grad()
        (loss / len(images)).backward()
        optimiser.step()
    with torch.no_grad():
        right = torch.cat([((net(images) > 0) == targets)[~targets.isnan()] for images, targets in val])
    print(f"epoch {epoch}: accuracy on val {right.float().mean():.3f}")
