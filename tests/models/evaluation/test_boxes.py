import json
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image
from support import ROOT, cli, own_dataset, photo

from mtcnn_data.demo.drawing import draw
from mtcnn_data.images.picture import LazyImage
from mtcnn_models import Detector
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation.boxes import Mistake, ScoredPhoto, size_scores, worst_mistakes
from mtcnn_models.evaluation.coco import Labels

V1 = ROOT / "tests/fixtures/v1"
COMMAND = f"models evaluate boxes --weights {V1}/models --min-face 40"


@pytest.fixture
def scored():
    large, medium, small, crowd = [0, 0, 100, 100], [200, 0, 232, 32], [300, 0, 310, 10], [0, 200, 300, 300]
    labels = Labels(np.array([small, large, medium, crowd], float), np.array([False, False, False, True]))
    in_crowd, stray = [10, 210, 30, 230], [400, 0, 420, 20]
    boxes = np.array([[0, 0, 100, 80], large, in_crowd, in_crowd, stray, medium], np.float32)
    candidates = Faces.without_landmarks(boxes, np.array([0.9, 0.8, 0.8, 0.8, 0.7, 0.1]))
    return ScoredPhoto("a.jpg", labels, candidates[:5], candidates)


def test_each_face_counts_once_in_its_size_and_crowds_not_at_all(scored):
    sizes = size_scores([scored])
    assert {size: (of.faces, *astuple(of)[3:]) for size, of in sizes.items()} == {
        # faces, precision, recall, missed, false, mean IoU
        "all": (3, 1 / 3, 1 / 3, 2, 2, 0.8),
        "small": (1, 0, 0, 1, 1, None),
        "medium": (1, None, 0, 1, 0, None),
        "large": (1, 0.5, 1, 0, 1, 0.8),
    }
    assert sizes["medium"].ap50 == 1  # by the detection under the threshold


def test_the_worst_are_the_largest_misses_and_the_surest_false_faces(scored):
    missed, false = worst_mistakes([scored, scored._replace(image="b.jpg")])
    assert missed[::2] == [Mistake("a.jpg", [200, 0, 232, 32], None, 0), Mistake("a.jpg", [300, 0, 310, 10], None, 0)]
    assert false[1::2] == [Mistake("b.jpg", [0, 0, 100, 100], 0.8, 1), Mistake("b.jpg", [400, 0, 420, 20], 0.7, 0)]
    assert [len(worst) for worst in worst_mistakes([scored] * 13)] == [24, 24]


@pytest.fixture
def labelled(tmp_path):
    """A labelled face, a face without a label, and a label on a grey photo."""
    faces = [draw(10**7 + seed, np.random.default_rng(seed), 240, 200, 70) for seed in (1, 2)]
    for name, drawn in zip(["right.png", "unlabelled.png"], faces, strict=True):
        photo(tmp_path / "set" / name, Image.fromarray(drawn.pixels))
    photo(tmp_path / "set/grey ü.png", Image.new("RGB", (300, 300), (99, 99, 99)))
    rows = [["right.png", *faces[0].box], ["unlabelled.png"], ["grey ü.png", 100, 100, 200, 200]]
    return own_dataset(tmp_path / "set", rows)


def test_the_command_scores_own_labels_and_draws_the_mistakes(labelled):
    result = cli(f"{COMMAND} --split all --json --sheet sheet.png", labelled)
    scores = json.loads(result.stdout)
    overall = scores["sizes"]["all"]
    assert (scores["photos"], overall["faces"], overall["precision"], overall["recall"]) == (3, 2, 0.5, 0.5)
    assert not scores["fully_labelled"] and "false faces may be real" in result.stderr
    assert [miss["image"] for miss in scores["worst_missed"]] == ["grey ü.png"]
    (false,) = Detector(V1 / "models", min_face=40)(labelled / "unlabelled.png")
    assert scores["worst_false"][0]["box"] == pytest.approx(false.box, abs=0.01)

    sheet = np.array(Image.open("sheet.png"))
    rows, columns = np.nonzero((sheet == 99).all(axis=2) & (np.roll(sheet, 1, axis=1) == 99).all(axis=2))
    cell = sheet[rows.min() :, columns.min() - 1 :][:160, :160]
    assert cell[80, [38, 40, 80, 120, 122]].tolist() == [[99] * 3, [40, 230, 90], [99] * 3, [40, 230, 90], [99] * 3]
    assert (sheet[rows.min() + 160 :] == (255, 70, 70)).all(axis=2).sum() > 600  # the false face's bold outline


def test_the_threshold_changes_recall_and_not_ap(labelled):
    usual, strict = (
        json.loads(cli(f"{COMMAND} --split all --json {flag}", labelled).stdout)["sizes"]["all"]
        for flag in ("", "--threshold 1")
    )
    assert (strict["recall"], strict["precision"]) == (0, None) and strict["ap"] == usual["ap"] > 0


def test_one_run_gives_what_detectors_of_each_threshold_give(labelled):
    picture = LazyImage((labelled / "right.png").read_bytes())
    detector = Detector(V1 / "models")
    only_the_best = detector(picture)[0].score - 1e-6
    low, high = detector.by_threshold([picture], [0, only_the_best])
    assert not np.array_equal(low[0].boxes[:1], high[0].boxes)
    for threshold, (faces,) in ((0, low), (only_the_best, high)):
        assert np.array_equal(faces.boxes, Detector(V1 / "models", threshold=threshold)(picture).boxes)


def test_the_table_and_a_sheet_without_mistakes(labelled):
    own_dataset(labelled, [["grey ü.png"], ["right.png", *Detector(V1 / "models")(labelled / "right.png")[0].box]])
    lines = cli(f"{COMMAND} --split all --sheet sheet.png", labelled).stdout.splitlines()
    overall, small = lines[2].split(), lines[3].split()
    assert overall[:2] + overall[3:6] + overall[7:] == ["all", "1", "1.000", "1.000", "1.000", "0", "0"]
    assert small[-8:] == ["0", *"-----", "0", "0"] and Image.open("sheet.png").height < 160


def test_the_sheet_never_replaces_a_photo(labelled):
    assert "not drawn by this program" in cli(COMMAND, labelled, "--sheet", labelled / "right.png", status=1).stderr


@pytest.mark.parametrize(("command", "count"), [("boxes", "photos"), ("wider", "photos"), ("landmarks", "faces")])
def test_split_all_takes_the_photos_of_every_split(command, count):
    line = f"models evaluate {command} {V1}/data/facepoint --weights {V1}/models --min-face 60 --json --split all"
    listed = sum(len(path.read_text().splitlines()) for path in (V1 / "data/facepoint").glob("*ImageList.txt"))
    assert json.loads(cli(line).stdout)[count] == listed
