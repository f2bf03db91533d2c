"""A plain PyTorch loop on our shards: python pipelines/train_loop.py manifests/crops-12"""

import sys

import torch
from torch.nn import functional as F

from mtcnn_data import CropLoader
from mtcnn_models import PNet

torch.manual_seed(0)
loader = CropLoader(sys.argv[1], batch_size=512, ratio=(3, 1, 1, 2), augment=True)
net = PNet()
optimiser = torch.optim.Adam(net.parameters())

for epoch in range(3):
    loader.set_epoch(epoch)
    for batch in loader:
        logits, boxes, landmarks = net(batch.images)
        scored = batch.labels <= 1  # negatives and positives
        loss = F.cross_entropy(logits[scored], batch.labels[scored], reduction="sum")
        loss += (boxes - batch.boxes)[batch.has_box].square().sum()
        loss += (landmarks - batch.landmarks)[batch.has_landmarks].square().sum()
        optimiser.zero_grad()
        (loss / len(batch.labels)).backward()
        optimiser.step()
    print(f"epoch {epoch}: loss {loss.item() / len(batch.labels):.3f}")
