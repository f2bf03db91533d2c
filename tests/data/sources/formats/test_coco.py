import json

import numpy as np
import pytest
from datasets_on_disk import BOX, MARKS, blank, coco, only
from support import labels, write

from mtcnn_data import UserError
from mtcnn_data.sources import json_file
from mtcnn_data.sources.columns import FLAW, LANDMARKS
from mtcnn_data.sources.photo import CROWD, INVALID, SOUND
from mtcnn_data.sources.source import read_sources


def test_coco_keypoints_are_put_in_the_pictures_order(tmp_path):
    blank(tmp_path / "images/a.jpg")
    names = ["nose", "left_eye", "right_eye", "left_mouth", "right_mouth"]  # the person's left
    points = [55, 65, 2, 70, 50, 2, 40, 50, 2, 68, 80, 2, 45, 80, 2]
    document = {
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "face", "keypoints": names}],
        "annotations": [
            {"image_id": 7, "category_id": 1, "bbox": [0, 0, 9, 9]},
            {"image_id": 7, "category_id": 2, "bbox": [30, 30, 50, 60], "keypoints": points},
        ],
    }
    path = write(tmp_path / "annotations/faces_val.json", json.dumps(document))
    (source,) = read_sources(tmp_path, "boxes")
    assert source.photos().faces[0, :14].tolist() == [30, 30, 80, 90, *MARKS] and source.photos().split[0] == 1
    write(path, json.dumps(document | {"images": [{"id": 7}]}))
    with pytest.raises(UserError, match="'file_name' is missing"):
        labels(tmp_path)


@pytest.fixture(autouse=True)
def _photo(tmp_path):
    blank(tmp_path / "a.jpg")


@pytest.mark.parametrize("streamed_bytes", [0, json_file.STREAMED_BYTES])
def test_flags_and_attributes(tmp_path, monkeypatch, streamed_bytes):
    monkeypatch.setattr(json_file, "STREAMED_BYTES", streamed_bytes)
    notes = [{"iscrowd": "0", "attributes": {"occluded": True}}, {"iscrowd": 1}, {"iscrowd": 1, "ignore": 1}]
    source = only(coco(tmp_path / "labels.json", *notes))
    assert source.photos().faces[:, FLAW].tolist() == [SOUND, CROWD, INVALID]
    assert source.faces.attributes["occluded"].to_pylist() == [True, None, None]


@pytest.mark.parametrize("outline", [[[2, 10, 4, 12, 3, 30]], {"size": [500, 700], "counts": [1010, 20, 485, 5, 9]}])
def test_an_outline_gives_its_box(tmp_path, outline):
    assert labels(coco(tmp_path / "labels.json", {"bbox": [], "segmentation": outline})) == {"a.jpg": [[2, 10, 4, 30]]}


@pytest.mark.parametrize(
    ("names", "points"),
    [
        (["nose", "left_eye", "right_eye", "left_ear", "right_ear"], [[400 + n, 200, 2] for n in range(5)]),
        ([], [[400 + n, 200, 2] for n in range(68)]),
        ([], [[400 + n, 200, n] for n in range(5)]),
    ],
)
def test_other_keypoints_are_left_out_and_counted(tmp_path, names, points):
    categories = [{"id": 1, "name": "face", "keypoints": names}]
    source = only(coco(tmp_path / "labels.json", {"keypoints": np.ravel(points).tolist()}, categories=categories))
    assert np.isnan(source.photos().faces[0, LANDMARKS]).all()
    assert "keypoints of 1 boxes are left out" in source.notes[-1]


def test_an_unused_category_and_captions_do_no_harm(tmp_path):
    coco(tmp_path / "labels.json", {}, categories=[{"id": 0, "name": "my-project"}, {"id": 1, "name": "Face"}])
    write(tmp_path / "texts.json", json.dumps({"images": [], "annotations": [{"image_id": 7, "caption": "A man"}]}))
    assert labels(tmp_path) == {"a.jpg": BOX}


def test_a_dataset_may_have_no_face(tmp_path):
    assert labels(coco(tmp_path / "labels.json")) == {"a.jpg": []}


def test_boxes_may_name_the_person(tmp_path):
    source = only(coco(tmp_path / "labels.json", {"attributes": {"identity": "Al"}}))
    assert (list(source.column("identity")), source.faces.attributes) == (["Al"], {})
