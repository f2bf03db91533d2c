import json

import pytest
from support import torchrun

from mtcnn_data import UserError
from mtcnn_models import PNet, train


def test_training_under_torchrun(crops):
    printed = torchrun("-m", "mtcnn_models", "train", "pnet", crops, "--steps", 60, "--json")
    assert json.loads(printed)["metrics"]["val_accuracy"] > 0.9
    assert PNet.load("models").metadata["training"]["ranks"] == 2


@pytest.mark.parametrize("variables", [{"RANK": "0"}, {"RANK": "3"}, {"RANK": "0", "WORLD_SIZE": "1"}])
def test_a_rank_without_others_trains_alone(crops, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert PNet.load(train("pnet", crops, steps=1, batch_size=8).weights).metadata["training"]["ranks"] == 1


def test_ranks_without_a_meeting_place_are_refused(crops, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with pytest.raises(UserError, match="cannot meet without MASTER_ADDR"):
        train("pnet", crops)
