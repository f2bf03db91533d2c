import json
import math
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file
from support import ROOT, cli, torchrun, tree

from mtcnn_data import CropLoader, UserError
from mtcnn_data.loaders.faces import FaceBatch
from mtcnn_models import Comparer, ONet, PNet, RNet, Siamese, train
from mtcnn_models.core.weights import BUNDLED
from mtcnn_models.facenet.settings import FaceNetSettings
from mtcnn_models.facenet.task import FaceNetTask, triplet_loss
from mtcnn_models.mtcnn.settings import NetSettings
from mtcnn_models.mtcnn.task import CropTask, losses
from mtcnn_models.siamese import net as siamese
from mtcnn_models.training import loop, muon
from mtcnn_models.training.optimizer import ScheduledOptimizer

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


def test_an_anchor_is_never_its_own_positive():
    embeddings, labels = torch.eye(3)[[0, 0, 1, 2]], torch.tensor([0, 0, 1, 1])
    loss = triplet_loss(embeddings, FaceBatch(None, labels, torch.tensor([5, 5, 6, 7])))
    assert loss.item() == pytest.approx(math.log(1 + 2 * math.exp(14 * 0.2)))  # rows 6 and 7 alone count


def test_train_writes_weights_metrics_and_curves(crops, tmp_path):
    line = f"models train pnet {crops} --epochs 2 --arch padded --json --recipe {ROOT}/pipelines/plain.toml"
    result = json.loads(cli(line).stdout)
    rows = [json.loads(row) for row in (tmp_path / "models/pnet.metrics.jsonl").read_text().splitlines()]
    assert rows[-1]["score_loss"] < rows[0]["score_loss"] / 2 and result["metrics"]["val_box_iou"] > 0.5
    assert set(files := tree("models")) == {"pnet.safetensors", "pnet.metrics.jsonl", "pnet.curves.png"}
    assert "already trained" in cli(line).stderr and tree("models") == files
    train("pnet", crops, recipe=ROOT / "pipelines/plain.toml", epochs=2, arch="padded", threshold=0.25)
    assert PNet.load("models").scoring.threshold == 0.25
    assert tree("models")["pnet.metrics.jsonl"] == files["pnet.metrics.jsonl"]
    assert "seed was 0, now 1" in cli(f"{line} --seed 1", status=1).stderr
    with pytest.raises(UserError, match="needs 48 px"):
        train(ONet.name, crops)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("shape", [(12, 40), (40, 12), (16, 4, 3, 3), (24, 8, 1, 1)])
def test_muon_steps_as_pytorchs_does_in_the_type_that_the_device_has(monkeypatch, shape, bfloat16):
    monkeypatch.setattr(muon, "has_bfloat16", lambda device: bfloat16)
    torch.manual_seed(0)
    start = torch.randn(shape)
    mine = start.clone(memory_format=torch.channels_last if len(shape) == 4 else torch.contiguous_format)
    theirs = start.flatten(1).clone()
    ours = muon.Muon([mine], weight_decay=0.1, iterations=5)
    ours.param_groups[0]["lr"] = 0.1
    stock = torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(4, *shape):
        mine.grad, theirs.grad = gradient, gradient.flatten(1)
        ours.step()
        stock.step()
    assert (mine.flatten(1) - theirs).norm() < 0.04 * (start.flatten(1) - theirs).norm()
    assert muon._evened(theirs, 1).dtype == (torch.bfloat16 if bfloat16 else torch.float32)


@pytest.mark.parametrize("model", ["pnet", "facenet"])
def test_a_stopped_run_resumes_exactly(crops, faces, monkeypatch, model):
    options = {"steps": 30, "optimizer": "muon"} if model == "pnet" else {"steps": 6, "batch_size": 24}
    manifest, step = crops if model == "pnet" else faces, ScheduledOptimizer.step
    train(model, manifest, "whole", **options)

    def stopping(self, number):
        if number == options["steps"] - 3:
            raise KeyboardInterrupt
        step(self, number)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(ScheduledOptimizer, "step", stopping)
        train(model, manifest, "resumed", **options)
    assert f"{model}.checkpoint" in tree("resumed")
    train(model, manifest, "resumed", **options)
    assert tree("resumed")[f"{model}.safetensors"] == tree("whole")[f"{model}.safetensors"]


def test_a_trained_start_places_each_persons_centre_once(faces):
    task = FaceNetTask([faces], FaceNetSettings(start=str(BUNDLED), input_size=64, augment=False))
    drawn = task.people.detach().clone()
    task.begin_step(5, 10)  # as on resuming
    assert task.net.size == 64 and torch.equal(task.people, drawn)
    task.begin_step(0, 10)
    assert task.net.training
    batch = next(iter(task.loader))
    cosines = task.net.eval().describe(batch.images) @ torch.nn.functional.normalize(task.people).T
    assert (cosines.argmax(dim=1) == batch.labels).float().mean() > 0.6


def test_a_damaged_val_shard_stops_comparison_training(out, tmp_path):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    (tmp_path / "shards/faces-32/val-000000.tar").unlink()
    with pytest.raises(UserError, match=r"val-000000\.tar is missing"):
        train("facenet", "manifests/faces-32", steps=1)


def test_training_under_torchrun(crops):
    printed = torchrun("-m", "mtcnn_models", "train", "pnet", crops, "--steps", 60, "--json")
    assert (
        json.loads(printed)["metrics"]["val_accuracy"] > 0.9 and PNet.load("models").metadata["training"]["ranks"] == 2
    )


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
