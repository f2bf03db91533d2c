import json
import shutil

import numpy as np
import pytest
from support import cli, own_dataset, rows_of

from mtcnn_data import build, build_faces
from mtcnn_data.building import splits
from mtcnn_data.records.crops.kind import Crops
from mtcnn_data.records.faces.kind import Faces


@pytest.fixture
def copies_may_leak(monkeypatch):
    """Builds as version 0.1.0 did, in which a photo's split went by its name alone."""
    monkeypatch.setattr(splits, "_copies", lambda sources: np.empty((0, 2), int))


def with_a_copy_in_val(folder, box):
    own_dataset(folder / "train", [[f"{n}.jpg", 60, 40, 130, 120] for n in range(8)])
    own_dataset(folder / "val", [[f"v{n}.jpg", 60, 40, 130, 120] for n in range(12)])
    for n in range(8):  # their seeds would make these copies too
        shutil.copy(folder / f"val/v{8 + n % 4}.jpg", folder / f"val/v{n}.jpg")
    shutil.copy(folder / "train/3.jpg", folder / "val" / box[0])
    with open(folder / "val/labels.csv", "a") as labels:
        labels.write(",".join(map(str, box)) + "\n")
    return folder


@pytest.mark.parametrize("has_digests", [True, False])
@pytest.mark.parametrize(
    ("command", "copy"),
    [
        (build, ["copy.jpg", 60, 40, 130, 120]),
        (build, ["3.jpg", 56, 44, 133, 122]),
        (build_faces, ["copy.jpg", 60, 40, 130, 120]),
    ],
)
def test_a_copy_in_another_split_is_named(tmp_path, monkeypatch, copies_may_leak, has_digests, command, copy):
    for kind in () if has_digests else (Crops, Faces):
        monkeypatch.setattr(kind, "further_columns", {})
    built = command(with_a_copy_in_val(tmp_path / "set", copy), size=12, workers=1)
    assert ("image_digest" in rows_of(built)) == has_digests
    (problem,) = json.loads(cli("data verify --json", built[0].manifest, status=1).stdout)["problems"]
    assert problem.startswith("1 photos have a copy") and "train/3.jpg" in problem and f"val/{copy[0]}" in problem
