import io
import json
from glob import glob

import numpy as np
import pytest
from PIL import Image
from support import cli, own_dataset, photo, write
from webdataset import WebDataset

# InsightFace's five points on a picture of 112 px, where the first pixel's centre is 0.
ARCFACE = np.array([[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]])


@pytest.mark.parametrize("asked", ["--template arcface", "--recipe faces.toml"])
def test_the_arcface_template_puts_the_landmarks_at_insightface_s_points(tmp_path, asked):
    y, x = np.mgrid[:250, :250]
    photo(tmp_path / "set/a.png", Image.fromarray(np.dstack([x, y, 0 * x]).astype(np.uint8)))  # each pixel's place
    landmarks = 1.5 * (ARCFACE + 0.5) + [30, 20]
    own_dataset(tmp_path / "set", [["a.png", 50, 50, 180, 190, *landmarks.ravel()]])
    write(tmp_path / "faces.toml", '[faces]\ntemplate = "arcface"\n')
    cli(f"data build-faces set --size 112 --workers 1 {asked}")
    (jpeg,) = (sample["jpg"] for sample in WebDataset(glob("shards/faces-112/*.tar"), shardshuffle=False))
    columns, rows = ARCFACE.round().astype(int).T
    assert np.array(Image.open(io.BytesIO(jpeg)))[rows, columns, :2] == pytest.approx(landmarks, abs=3)
    assert json.loads((tmp_path / "manifests/faces-112.json").read_text())["recipe"]["template"] == "arcface"
    assert "template was 'arcface'" in cli("data build-faces set --size 112", status=1).stderr


def test_an_unknown_template_is_refused(demo):
    assert "template" in cli("data build-faces --template sface", demo, status=1).stderr
