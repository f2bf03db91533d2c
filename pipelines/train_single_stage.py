"""A tiny single-stage detector on tiles of whole photos: python pipelines/train_single_stage.py manifests/photos-1024

Each cell of 8 px learns whether a face's centre lies in it, and that face's width and height.
"""

import sys

import torch
from torch import nn
from torch.nn import functional as F

from mtcnn_data import PhotoLoader

STRIDE = 8

torch.manual_seed(0)
loader = PhotoLoader(sys.argv[1], batch_size=32, tile=64)
net = nn.Sequential(nn.Conv2d(3, 16, 16, STRIDE, 4), nn.ReLU(), nn.Conv2d(16, 3, 5, padding=2))
optimiser = torch.optim.Adam(net.parameters(), 3e-3)

for epoch in range(3):
    loader.set_epoch(epoch)
    total = 0.0
    for batch in loader:
        output = net(batch.images / 255 - 0.5)
        logits, log_sizes = output[:, 0], output[:, 1:]

        tile, _ = batch.has_box.nonzero().T
        near, far = batch.boxes[batch.has_box].chunk(2, dim=1)
        x, y = ((near + far) / 2 // STRIDE).long().T
        is_face = torch.zeros_like(logits, dtype=torch.bool)
        is_face[tile, y, x] = True
        is_ignored = F.max_pool2d(batch.ignore.float(), STRIDE) > 0
        scored = is_face | ~is_ignored

        loss = F.binary_cross_entropy_with_logits(logits[scored], is_face[scored].float(), reduction="sum")
        loss += (log_sizes[tile, :, y, x] - ((far - near) / STRIDE).log()).abs().sum()
        optimiser.zero_grad()
        (loss / len(logits)).backward()
        optimiser.step()
        total += loss.item() / len(logits)
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")
