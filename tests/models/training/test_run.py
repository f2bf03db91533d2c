import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, cli, tree, write

from mtcnn_data import CropLoader, UserError
from mtcnn_models import PNet, train


def test_train_writes_weights_metrics_and_curves(crops):
    line = f"models train pnet {crops} --epochs 2 --arch padded --json --recipe {ROOT}/pipelines/plain.toml"
    result = json.loads(cli(line).stdout)
    rows = [json.loads(row) for row in Path("models/pnet.metrics.jsonl").read_text().splitlines()]
    assert rows[-1]["score_loss"] < rows[0]["score_loss"] / 2 and result["metrics"]["val_box_iou"] > 0.5
    assert rows[-1] == result["metrics"]
    assert set(tree("models")) == {"pnet.safetensors", "pnet.metrics.jsonl", "pnet.curves.png"}


def test_the_epochs_flag_beats_a_recipes_steps(crops, tmp_path):
    recipe = write(tmp_path / "r.toml", "[train]\nsteps = 1\nbatch_size = 8000")
    result = json.loads(cli("models train pnet --epochs 1 --json --recipe", recipe, crops).stdout)
    assert result["metrics"]["step"] == len(CropLoader(crops, 8000)) > 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("onet", {}, "needs 48 px"),
        ("qnet", {}, "Choose from pnet, rnet"),
        ("pnet", {"out": "s3://bucket/models"}, "local folder"),
        ("siamese", {"start": "https://me:secret@example.invalid/vgg.pt"}, "not from https://example.invalid/vgg.pt"),
    ],
)
def test_a_run_that_cannot_work_says_why(crops, model, options, message):
    with pytest.raises(UserError, match=message):
        train(model, crops, **options)


def test_training_and_loading_leave_the_host_alone(crops):
    def host():
        flags = torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic, torch.is_grad_enabled()
        states = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        return *flags, *states, torch.get_num_threads()

    torch.manual_seed(5)
    before = host()
    first = PNet.load(train("pnet", crops, "a", steps=2, batch_size=8).weights)
    assert host() == before
    torch.manual_seed(6)
    assert PNet.load(train("pnet", crops, "b", steps=2, batch_size=8).weights).digest() == first.digest()
