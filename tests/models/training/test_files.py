import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from support import flip_byte, tree

from mtcnn_data import UserError
from mtcnn_models import PNet, train
from mtcnn_models.mtcnn.settings import NetSettings
from mtcnn_models.training import files
from mtcnn_models.training.files import RunFiles

SHORT = {"steps": 2, "batch_size": 8}


@dataclass(frozen=True)
class StartSettings(NetSettings):
    start: str | None = None
    server: str = ""


@pytest.fixture(autouse=True)
def _no_curves(monkeypatch):
    monkeypatch.setattr(files, "plot_curves", lambda history, path: None)


@pytest.fixture
def checkpoint(crops, monkeypatch):
    """What a run leaves that is stopped just before it stores its weights."""
    with monkeypatch.context() as patch:
        patch.setattr(RunFiles, "save_weights", lambda self, state: None)
        train("pnet", crops, **SHORT)
    return Path("models/pnet.checkpoint")


def test_a_finished_run_is_kept_and_another_is_refused(crops):
    first = train("pnet", crops, **SHORT)
    before = tree("models")
    assert train("pnet", crops, **SHORT).metrics.items() <= first.metrics.items()
    with pytest.raises(UserError, match="seed was 0, now 1"):
        train("pnet", crops, seed=1, **SHORT)
    with pytest.raises(UserError, match="other data"):
        train("pnet", [crops, crops], **SHORT)
    assert tree("models") == before
    train("pnet", crops, seed=1, overwrite=True, **SHORT)
    assert PNet.load("models").metadata["training"]["seed"] == 1


def test_scoring_settings_change_without_training(crops):
    digest = PNet.load(train("pnet", crops, **SHORT).weights).digest()
    Path("models/pnet.metrics.jsonl").unlink()
    net = PNet.load(train("pnet", crops, threshold=0.25, **SHORT).weights)
    assert (net.scoring.threshold, net.digest()) == (0.25, digest)
    assert set(tree("models")) == {"pnet.safetensors"}


def test_weights_from_elsewhere_are_not_replaced(crops):
    PNet().save("models")
    with pytest.raises(UserError, match="comes from elsewhere"):
        train("pnet", crops, **SHORT)


def test_another_runs_checkpoint_is_refused(crops, checkpoint):
    with pytest.raises(UserError, match=r"pnet\.checkpoint is of another run: seed was 0"):
        train("pnet", crops, seed=1, **SHORT)


def flip_a_weight(path):
    weights = torch.load(path)["model"]["net.heads.weight"].numpy().tobytes()
    flip_byte(path, path.read_bytes().index(weights))


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: torch.save([torch.zeros(1)], path),
        flip_a_weight,
    ],
    ids=["empty", "cut", "other kind", "flipped bit"],
)
def test_a_damaged_checkpoint_needs_overwrite_and_then_starts_afresh(crops, checkpoint, damage):
    damage(checkpoint)
    with pytest.raises(UserError, match=r"pnet\.checkpoint is damaged\. Add --overwrite"):
        train("pnet", crops, **SHORT)
    assert train("pnet", crops, overwrite=True, **SHORT).metrics["step"] == 2
    assert not checkpoint.exists()


def test_start_weights_are_known_by_their_content(tmp_path):
    def identity(start):
        return RunFiles(tmp_path, "pnet", StartSettings(start=start), data=0).identity

    PNet().save("first")
    shutil.copytree("first", "moved")
    before = identity("first")
    assert identity("moved/pnet.safetensors") == before
    PNet().save("first")
    assert identity("first") != before


def test_weights_that_name_their_start_by_path_and_lack_newer_settings_are_the_same_run(tmp_path):
    PNet().save("first")
    run, net = RunFiles(tmp_path, "pnet", StartSettings(start="first"), data=0), PNet()
    net.metadata = {"training": run.identity | {"start": "first"}, "metrics": {"step": 7}}
    del net.metadata["training"]["server"]
    net.save(tmp_path)
    assert run.reuse_weights() == {"step": 7}


def test_no_password_is_stored(tmp_path):
    settings = StartSettings(server="https://me:secret@example.invalid/a?token=secret")
    assert RunFiles(tmp_path, "pnet", settings, data=0).identity["server"] == "https://example.invalid/a"
