import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import cli, iou, own_dataset, photo, tree, write

from mtcnn_data.demo.drawing import draw
from mtcnn_models import Detector, train_cascade
from mtcnn_models.cascade import budget
from mtcnn_models.training.timing import Timing

pytestmark = pytest.mark.xdist_group("fine-tuning")
SMALL_BATCHES = "train = {batch_size = 16, proposal.tile = 96}\n"


def drawn(seed):
    return draw(10**7 + seed, np.random.default_rng(seed), 160, 160, 40 + seed % 30)


def head(box):
    return np.array(box) + (box[2] - box[0]) * np.array([-0.15, -0.35, 0.15, 0])


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """Drawn photos with whole-head boxes, and no landmarks."""
    folder = tmp_path_factory.mktemp("heads")
    for seed in range(40):
        photo(folder / f"{seed}.png", Image.fromarray(drawn(seed).pixels))
    return own_dataset(folder, [[f"{seed}.png", *head(drawn(seed).box)] for seed in range(40)])


def test_it_learns_the_boxes_keeps_the_landmarks_and_repeats_its_steps(heads, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "time_training", lambda *_: Timing(0, 1, 0, 0))
    monkeypatch.setattr(budget.Budget, "seconds_for", lambda self, net: 50)
    flags = ["--recipe", write(tmp_path / "r.toml", SMALL_BATCHES), "--start", "bundled", "--minutes", 3]
    printed = cli("models cascade --workers 1", heads, *flags)
    assert "fine-tuned detector is kept" in printed.stdout and "Stage 1 of 6" in printed.stderr
    scores = json.loads(Path("models/scores.json").read_text())
    assert scores["steps"] == {"proposal": 50, "onet": 50} and scores["after"]["ap"] > scores["before"]["ap"]

    tuned, others = Detector("models"), [drawn(seed) for seed in range(100, 110)]
    assert tuned.threshold == scores["after"]["threshold"]
    faces = [(found[0], each) for each in others if (found := tuned(each.pixels))]
    assert len(faces) >= 9 and np.mean([iou(face.box, head(each.box)) for face, each in faces]) > 0.75
    assert np.mean([np.abs(face.landmarks - each.landmarks).mean() for face, each in faces]) < 4

    before = tree(tmp_path)
    monkeypatch.setattr(budget.Budget, "seconds_for", lambda self, net: 70)
    cli("models cascade --workers 1", heads, *flags)
    assert tree(tmp_path) == before
    assert "a run of 3 minutes" in cli("models cascade --start bundled --minutes 5", heads, status=1).stderr


def test_a_start_that_is_better_is_kept(heads, tmp_path):
    recipe = "[train]\nsteps = 2\nbatch_size = 16\n[train.onet]\nlearning_rate = 1\nschedule = 'constant'"
    result = train_cascade(heads, start="pyramid", recipe=write(tmp_path / "r.toml", recipe), workers=1)
    start, kept = Detector("pyramid"), Detector("models")
    assert result["kept"] == "start" and kept.stages.scoring == start.stages.scoring
    assert [net.digest() for net in kept.stages.nets] == [net.digest() for net in start.stages.nets]


def test_the_minutes_are_shared_among_the_nets_that_are_still_to_come(tmp_path, monkeypatch):
    now = [0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: now[0])
    four_minutes = budget.Budget(tmp_path, 4, {"proposal": 0.75, "onet": 0.25}, False)
    now[0], four_minutes.reserve = 17, 20
    assert four_minutes.seconds_for("proposal") == 0.75 * (240 - 3 - 17 - 20) - 2
    now[0], four_minutes.reserve = 190, 5
    assert four_minutes.seconds_for("onet") == 240 - 3 - 190 - 5 - 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--start models", "replace the start"),
        ("--start bundled", "holds other weights"),
        ("--start pyramid", "the other kind"),
        ("--start bundled --detector pyramid", "no pyramid detector"),
        ("--start nowhere", "does not exist"),
        ("--start bundled --minutes 0", "minutes"),
    ],
)
def test_no_weights_are_written_over(heads, tmp_path, flags, message):
    shutil.copytree(Detector().weights, "models")
    before = tree(tmp_path)
    assert message in cli(f"models cascade {flags}", heads, status=1).stderr and tree(tmp_path) == before


def test_too_few_photos_to_hold_any_out_are_refused(tmp_path):
    source = own_dataset(tmp_path / "one", [["a.jpg", 10, 10, 60, 60]])
    assert "Label more" in cli("models cascade --start bundled", source, status=1).stderr


def test_a_dry_run_fills_the_minutes_and_writes_nothing(heads, tmp_path):
    recipe = write(tmp_path / "r.toml", "build.limit = 12\ntrain = {batch_size = 4, proposal.tile = 64}")
    stages = train_cascade(heads, start="bundled", minutes=60, recipe=recipe, dry_run=True)["stages"]
    assert sum(stage["seconds"] for stage in stages) == pytest.approx(3600) and set(tree(tmp_path)) == {"r.toml"}
    assert stages[2]["title"] == "training proposal" and stages[2]["seconds"] > stages[4]["seconds"]
