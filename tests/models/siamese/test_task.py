import json

import pytest
import torch
from safetensors.torch import save_file
from support import ROOT, cli

from mtcnn_data import UserError
from mtcnn_models import Comparer, FaceNet, Siamese, train
from mtcnn_models.comparison.verdict import load_fusion
from mtcnn_models.siamese import vgg

V1_PAIRS = ROOT / "tests/fixtures/v1/data/lfw"


@pytest.mark.parametrize("freeze", [True, False])
def test_a_head_on_vgg_trains_and_fuses(faces, tmp_path, monkeypatch, freeze):
    monkeypatch.setattr(vgg, "_BLOCKS", [(8, count) for _, count in vgg._BLOCKS])
    monkeypatch.setattr(vgg, "_HIDDEN", 64)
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


def test_the_default_trunk_is_the_bundled_embedder_and_stays_as_it_is(faces):
    trained = train("siamese", faces, steps=80, batch_size=32)
    net, bundled = Siamese.load("models"), FaceNet.load()
    assert net.trunk.digest() == bundled.digest() and net.size == bundled.size
    assert trained.metrics["pair_loss"] < 0.5  # a head that knows nothing has 0.69
    a, b = sorted(V1_PAIRS.rglob("*.jpg"))[:2]
    siamese, plain = Comparer("models", assume_face=True), Comparer(assume_face=True)
    assert siamese(a, b).cosine == pytest.approx(plain(a, b).cosine, abs=1e-5)
    features = torch.from_numpy(siamese.embed([a, b]).vectors)
    assert torch.equal(net.similarity(features, features.flip(0)), net.similarity(features.flip(0), features))


def test_a_folder_gives_its_embedder_as_the_trunk_which_can_learn_too(faces):
    embedder = FaceNet(32)
    embedder.save("mine")
    train("siamese", faces, start="mine", steps=2, batch_size=8, freeze=False, input_size=40)
    trunk = Siamese.load("models").trunk
    moved = (trunk.bottleneck.weight - embedder.bottleneck.weight).abs().max()
    assert trunk.size == 40 and 2e-4 < moved < 0.01


def test_a_frozen_embedder_is_not_given_faces_of_another_size(faces):
    with pytest.raises(UserError, match=r"learnt faces of 64 px .* cannot adapt to 160 px"):
        train("siamese", faces, input_size=160)
