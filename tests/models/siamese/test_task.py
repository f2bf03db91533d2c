import json

import pytest
import torch
from safetensors.torch import save_file
from support import ROOT, cli

from mtcnn_models import Comparer, FaceNet, Siamese, train
from mtcnn_models.comparison.verdict import load_fusion
from mtcnn_models.siamese import net as siamese

V1_PAIRS = ROOT / "tests/fixtures/v1/data/lfw"


@pytest.mark.parametrize("freeze", [True, False])
def test_the_siamese_model_trains_and_fuses(faces, tmp_path, monkeypatch, freeze):
    monkeypatch.setattr(siamese, "_BLOCKS", [(8, count) for _, count in siamese._BLOCKS])
    monkeypatch.setattr(siamese, "_HIDDEN", 64)
    torch.manual_seed(0)
    trunk = Siamese(32, 40).trunk
    for layer in trunk.values():
        torch.nn.init.kaiming_normal_(layer.weight)
    save_file(trunk.state_dict(), tmp_path / "vgg.safetensors")
    calls, forward = [], Siamese.forward
    monkeypatch.setattr(Siamese, "forward", lambda self, images: calls.append(len(images)) or forward(self, images))
    train("siamese", faces, start="vgg.safetensors", steps=60 if freeze else 4, batch_size=16, freeze=freeze)
    changed = not torch.equal(Siamese.load("models").trunk["fc7"].bias, trunk["fc7"].bias)
    assert changed != freeze
    if freeze:
        assert sum(calls) <= 150  # each photo's features once
        FaceNet.load().save("models")
        result = json.loads(cli("models evaluate pairs --weights models --fit --assume-face --json", V1_PAIRS).stdout)
        assert set(result["models"]) == {"siamese", "facenet", "fused"}
        fitted = Comparer("models")
        assert fitted.siamese_weight == result["siamese_weight"] != 0.01
        assert fitted.threshold == fitted.fusion.thresholds.at(0.01)
        FaceNet(32).save("models")
        assert FaceNet.load("models").calibration is None
        assert load_fusion("models", fitted.nets | {"facenet": FaceNet.load("models")}, None).siamese_weight == 0.01
