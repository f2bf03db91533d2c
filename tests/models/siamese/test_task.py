import json

import pytest
import torch
from safetensors.torch import save_file
from support import cli

from mtcnn_models import Comparer, Siamese, train
from mtcnn_models.siamese import net as siamese


@pytest.mark.parametrize("freeze", [True, False])
def test_the_siamese_model_trains_and_fuses(demo, faces, tmp_path, monkeypatch, freeze):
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
        Comparer().nets["facenet"].save("models")
        result = json.loads(cli("models evaluate pairs --weights models --fit --json", demo / "lfw").stdout)
        assert set(result["models"]) == {"siamese", "facenet", "fused"}
        assert Comparer("models").siamese_weight == result["siamese_weight"] != Comparer().siamese_weight == 0.01
