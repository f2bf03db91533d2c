"""The same under DDP: torchrun --nproc-per-node 2 pipelines/train_ddp.py manifests/crops-12"""

import sys

import torch
import torch.distributed as dist
import torch.distributed.nn  # imported after init_process_group, as DDP would, it holds the group for ever
from torch.nn import functional as F

from mtcnn_data import CropLoader
from mtcnn_models import PNet

dist.init_process_group("gloo")  # "nccl" on GPUs
loader = CropLoader(sys.argv[1], batch_size=256)  # takes its rank from the process group
net = torch.nn.parallel.DistributedDataParallel(PNet())
optimiser = torch.optim.Adam(net.parameters())

for epoch in range(2):
    loader.set_epoch(epoch)
    seen = []
    for batch in loader:  # every rank takes len(loader) steps, so none waits for ever
        losses = F.cross_entropy(net(batch.images).logits, (batch.labels > 0).long(), reduction="none")
        optimiser.zero_grad()
        (losses * (batch.labels <= 1)).mean().backward()
        optimiser.step()
        seen += batch.rows.tolist()
    dist.all_gather_object(everyone := [[]] * dist.get_world_size(), seen)
    if dist.get_rank() == 0:
        print(f"epoch {epoch}: {len(set().union(*everyone))} rows, {sum(map(len, everyone))} samples")

del net  # it holds the group too, whose threads can abort the process if they run on as Python exits
dist.destroy_process_group()
