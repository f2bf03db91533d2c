import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support import ROOT, cli, iou, tree, write

from mtcnn_data.demo.drawing import draw
from mtcnn_models import Detector, train_cascade
from mtcnn_models.cascade import from_nothing, stages
from mtcnn_models.mtcnn.settings import NETS


@pytest.fixture(scope="module")
def trained(demo_cascade):
    return demo_cascade / "models"


@pytest.fixture(scope="module")
def detector(trained):
    return Detector(trained)


def stranger(seed, width=240, height=200, face=70):
    return draw(10**7 + seed, np.random.default_rng(seed), width, height, face)


@pytest.mark.xdist_group("cascade")
def test_the_cascade_finds_held_out_drawn_faces(demo, trained, detector):
    drawn = [stranger(seed, face=30 + 3 * seed) for seed in range(30)]
    found = detector([each.pixels for each in drawn])
    hits = [(f, d) for f, d in zip(found, drawn, strict=True) if len(f.boxes) and iou(f.boxes[0], d.box) > 0.6]
    assert len(hits) >= 27 and sum(len(faces.boxes) for faces in found) <= 40
    assert np.mean([np.abs(f.landmarks[0] - d.landmarks).mean() / (d.box[2] - d.box[0]) for f, d in hits]) < 0.06
    assert json.loads((trained / "scores.json").read_text())["celeba"]["boxes"]["hard"]["ap"] > 0.85
    before = tree(trained.parent)
    cli("models cascade", demo, "--recipe", ROOT / "pipelines/demo.toml", "--out", trained.parent)
    assert tree(trained.parent) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out s3://bucket/run", "local folder"),
        ("--device gpu", "cannot be used"),
        ("--recipe r.toml", "`stepz`"),
        ("--minutes 3", "add --start"),
        ("--detector single-pass", "every face is labelled"),
    ],
)
def test_what_a_late_step_would_refuse_is_refused_before_the_first(demo, tmp_path, flags, message):
    write(tmp_path / "r.toml", "[train.onet]\nstepz = 3")
    assert message in cli(f"models cascade {flags}", demo, status=1).stderr
    assert set(tree(tmp_path)) == {"r.toml"}


def test_each_stage_gets_its_own_settings_and_the_earlier_stages_results(demo, tmp_path, monkeypatch):
    trainings, minings = [], []

    def fit(net, manifests, folder, settings, *_):
        trainings.append((net, [Path(manifest).name for manifest in manifests], Path(folder).name, settings.steps))

    def mine(stage, job):
        settings, (size,) = stage.settings, stage.settings.size
        assert (settings.classes, settings.sizes) == (("all",), "ignore")
        minings.append((Path(stage.weights).name, settings.val_share, settings.limit, settings.seed, settings.jitter))
        job.manifests[NETS[size]].append(f"{settings.name}-{size}")

    monkeypatch.setattr(stages, "fit", fit)
    monkeypatch.setattr(stages.Mining, "run", mine)
    monkeypatch.setattr(from_nothing, "DetectorEvaluation", Mock(**{"return_value.summary.return_value": {}}))
    text = "cascade.first_steps = 5\nbuild = {val_share = 0.2, limit = 3, classes = 'all'}\n"
    text += "mine = {seed = 1, sizes = 'stretch', rnet.jitter = 0}\n"
    recipe = write(tmp_path / "r.toml", text + "train = {steps = 9, onet.epochs = 1}")
    train_cascade(demo, recipe=recipe, workers=1, seed=4, sizes="ignore")
    assert trainings == [
        ("pnet", ["crops-12"], "round-1", 5),
        ("pnet", ["crops-12", "mined1-12"], "models", 9),
        ("rnet", ["crops-24", "mined-24"], "models", 9),
        ("onet", ["crops-48", "mined-48"], "models", None),
    ]
    assert minings == [("round-1", 0.2, 3, 4, 0.08), ("models", 0.2, 3, 4, 0), ("models", 0.2, 3, 4, 0.08)]


def test_a_single_pass_cascade_finds_held_out_drawn_faces(demo):
    recipe = ROOT / "pipelines/demo.toml"
    result = cli("models cascade --detector single-pass --workers 1", demo / "celeba", "--recipe", recipe)
    assert "Stage 2 of 6: training proposal" in result.stderr and "recall: proposals" in result.stdout
    drawn = [stranger(seed, face=30 + 3 * seed) for seed in range(30)]
    found = Detector("models")([each.pixels for each in drawn])
    assert sum(bool(f) and iou(f.boxes[0], d.box) > 0.6 for f, d in zip(found, drawn, strict=True)) >= 25
    assert "the other kind" in cli("models cascade", demo, status=1).stderr


def test_a_dry_run_gives_each_stages_time_and_disk_and_writes_nothing(demo, tmp_path):
    recipe = write(tmp_path / "r.toml", "cascade.pnet_rounds = 0\nbuild.limit = 6\ntrain.batch_size = 8")
    estimates = train_cascade(demo / "celeba", recipe=recipe, workers=1, dry_run=True)["stages"]
    assert [each["title"] for each in estimates][1:4] == ["training pnet", "mining for rnet", "training rnet"]
    assert all(each["seconds"] > 0 for each in estimates[:-1]) and set(tree(tmp_path)) == {"r.toml"}
    assert estimates[0]["bytes"] == pytest.approx(6 * 14 * (2048 + 3584 + 8704), rel=0.05)
