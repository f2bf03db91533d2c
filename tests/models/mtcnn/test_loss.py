import math
from dataclasses import replace

import pytest
import torch

from mtcnn_data import CropLoader
from mtcnn_models import PNet
from mtcnn_models.mtcnn.loss import losses, offset_iou
from mtcnn_models.mtcnn.net import Outputs
from mtcnn_models.mtcnn.settings import NetSettings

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


def test_the_iou_of_offsets_by_hand():
    a = torch.tensor([[0.0, 0, 0, 0], [0, 0, 0, 0], [0.5, 0, 0.5, 0]])
    b = torch.tensor([[0.0, 0, -0.5, 0], [1, 1, 1, 1], [0, 0, 0, 0]])
    assert offset_iou(a, b).tolist() == pytest.approx([1 / 2, 0, 1 / 3])


def test_the_score_target_rises_with_the_iou(crops):
    batch = first_batch(crops, 1, where=[("kind", "==", "part")])._replace(boxes=torch.tensor([[0, 0, -0.5, 0]]))
    outputs = Outputs(torch.tensor([[2.0]]), torch.tensor([[0, 0, -0.2, 0]]), batch.landmarks)
    target = ((0.5 + 0.5 / 0.8) / 2 - 0.4) / 0.3
    assert losses(outputs, batch, NetSettings())["score"] == pytest.approx(math.log(1 + math.e**2) - 2 * target)


def test_landmark_crops_count_as_faces_with_their_own_weight(crops):
    batch = first_batch(crops, 2, where=[("kind", "==", "landmark")])._replace(labels=torch.tensor([0, 3]))
    outputs = Outputs(torch.tensor([[1.0], [2.0]]), batch.boxes, batch.landmarks)
    background, face = math.log(1 + math.e), math.log(1 + math.e**-2)
    assert losses(outputs, batch, PLAIN)["score"] == pytest.approx(background)
    weighted = losses(outputs, batch, replace(PLAIN, landmark_score=0.5))["score"]
    assert weighted == pytest.approx((background + 0.5 * face) / 1.5)
