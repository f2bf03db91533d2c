"""ArcFace, with every face once an epoch: python pipelines/train_arcface.py manifests/faces-112"""

import math
import sys

import torch
from torch.nn import functional as F

from mtcnn_data import FaceLoader
from mtcnn_models import FaceNet

SCALE, MARGIN = 32, 0.5  # the margin is in radians

torch.manual_seed(0)
loader = FaceLoader(sys.argv[1], batch_size=128, augment=True)
net = FaceNet(loader.size, dropout=0)  # any net that gives unit vectors
centres = torch.nn.Parameter(0.01 * torch.randn(len(loader.identities), net.features))
optimiser = torch.optim.AdamW([*net.parameters(), centres])

for epoch in range(4):
    loader.set_epoch(epoch)
    losses = []
    for images, labels, _ in loader:
        if len(labels) == 1:  # a last batch may be too small for BatchNorm
            continue
        angles = F.linear(net(images), F.normalize(centres)).clamp(-0.9999, 0.9999).acos()
        is_own = labels[:, None] == torch.arange(len(centres))
        logits = SCALE * (angles + MARGIN * is_own).clamp(max=math.pi).cos()
        loss = F.cross_entropy(logits, labels, ignore_index=-1)  # -1 is a face without an identity
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")
