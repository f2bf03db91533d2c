from dataclasses import replace

import pytest
import torch

from mtcnn_data import CropLoader
from mtcnn_models import PNet, RNet
from mtcnn_models.mtcnn.settings import NetSettings
from mtcnn_models.mtcnn.task import CropTask, losses

PLAIN = NetSettings(scores="class", regression="squared", loss_weights=(1, 1, 1), hard_share=1)


def first_batch(crops, size=512, **options):
    return next(iter(CropLoader(crops, size, **options)))


@pytest.mark.parametrize("settings", [PLAIN, NetSettings()])
@pytest.mark.parametrize("size", [1, 64])
@pytest.mark.parametrize("kind", ["negative", "landmark"])
def test_a_batch_of_one_kind_has_a_finite_loss(crops, settings, size, kind):
    batch, net = first_batch(crops, size, where=[("kind", "==", kind)]), PNet()
    parts = losses(net(batch.images), batch, settings)
    sum(parts.values()).backward()
    assert parts["box"] == 0 and 0 < sum(parts.values()) < 10 and net.heads.weight.grad.isfinite().all()


def test_the_plain_loss_and_hard_example_selection(crops):
    batch = first_batch(crops)
    outputs, scored = PNet()(batch.images), batch.labels <= 1
    each = torch.nn.functional.cross_entropy(outputs.logits[scored], batch.labels[scored], reduction="none")
    parts = losses(outputs, batch, PLAIN)
    assert torch.allclose(parts["score"], each.mean())
    assert torch.allclose(parts["box"], (outputs.boxes - batch.boxes)[batch.has_box].square().mean())
    hardest = each.topk(-(-len(each) * 7 // 10)).values.mean()
    assert torch.allclose(losses(outputs, batch, replace(PLAIN, hard_share=0.7))["score"], hardest)


@pytest.mark.parametrize("arch", ["paper", "padded"])
def test_folding_the_normalisation_changes_no_output(out, arch):
    manifest = out / "manifests/crops-24"
    task, batch = CropTask(RNet, [manifest], NetSettings(arch=arch)), first_batch(manifest, 32)
    task(batch)
    for layer in task.net.layers:
        layer.layer.slope.data.uniform_(-1, 1)
    folded = task.eval().finished()
    assert folded.state_dict().keys() == RNet(arch).state_dict().keys()
    assert all(
        torch.allclose(a, b, atol=1e-5) for a, b in zip(folded(batch.images), task.net(batch.images), strict=True)
    )
