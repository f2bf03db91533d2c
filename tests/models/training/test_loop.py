import json

import pytest
from support import ROOT, cli, torchrun, tree

from mtcnn_data import UserError
from mtcnn_models import ONet, PNet, train
from mtcnn_models.training import loop
from mtcnn_models.training.optimizer import ScheduledOptimizer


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


def test_training_under_torchrun(crops):
    printed = torchrun("-m", "mtcnn_models", "train", "pnet", crops, "--steps", 60, "--json")
    assert (
        json.loads(printed)["metrics"]["val_accuracy"] > 0.9 and PNet.load("models").metadata["training"]["ranks"] == 2
    )
