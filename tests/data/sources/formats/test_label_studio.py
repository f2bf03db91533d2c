import json

import pytest
from label_support import BOX, FIVE, NAMES, read
from support import photo, write

from mtcnn_data import UserError

SIZE = {"original_width": 200, "original_height": 160}
PLACE = {"x": 40, "y": 25, "width": 20, "height": 50, "rotation": 0}


def result(kind, value, answer=("face",), id="r", **more):
    return {"id": id, "type": kind, "from_name": "mood", "value": value | {kind: list(answer)}, **SIZE, **more}


FACE = result("rectanglelabels", PLACE)


def task(*annotations, image="a.jpg", **more):
    listed = [each if isinstance(each, dict) else {"result": each} for each in annotations]
    return {"id": 1, "annotations": listed, "data": {"image": image}, **more}


def put(root, *tasks, photos=("a.jpg",)):
    for name in photos:
        photo(root / name)
    write(root / "project-1-at-2024-05-01.json", json.dumps(tasks))


@pytest.mark.parametrize(
    "results",
    [
        [FACE],
        [result("rectanglelabels", {"x": 60, "y": 25, "width": 40, "height": 25, "rotation": 90})],
        [result("ellipselabels", {"x": 50, "y": 50, "radiusX": 20, "radiusY": 12.5, "rotation": 90})],
        [result("polygonlabels", {"points": [[50, 25], [60, 75], [40, 60]]})],
        [result("rectangle", PLACE, ()), result("labels", PLACE), {"type": "relation", "from_id": "r"}],
    ],
)
def test_regions_give_their_boxes(tmp_path, results):
    put(tmp_path, task(results))
    assert read(tmp_path).boxes == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("image", "path"),
    [
        ("/data/upload/3/0a1b2c3d-a.jpg", "images/0a1b2c3d-a.jpg"),
        ("/data/upload/3/0a1b2c3d-a.jpg", "a.jpg"),
        ("/data/local-files/?d=home/me/shots/a%20b.jpg", "shots/a b.jpg"),
        ("/data/local-files/?d=shots%5Ca%2Bb.jpg", "shots/a+b.jpg"),
        ("s3://bucket/shots/a.jpg", "shots/a.jpg"),
    ],
)
def test_served_paths_find_the_photo(tmp_path, image, path):
    put(tmp_path, task([FACE], image=image), photos=[path])
    assert read(tmp_path).boxes == {path: [BOX]}


def test_two_uploads_of_one_name_do_not_share_a_photo(tmp_path):
    put(tmp_path, *(task([FACE], image=f"/data/upload/3/{prefix * 8}-a.jpg") for prefix in "12"))
    with pytest.raises(UserError, match="2 of 2 photos are missing"):
        read(tmp_path)


def test_only_a_submitted_annotation_makes_background(tmp_path):
    tasks = [
        task([]),
        task(image="b.jpg", predictions=[{"result": [FACE]}]),
        task({"result": [], "was_cancelled": True}, image="c.jpg"),
        task([result("brushlabels", {"rle": [0, 1]})], image="d.jpg"),
    ]
    put(tmp_path, *tasks, photos=[f"{stem}.jpg" for stem in "abcd"])
    got = read(tmp_path)
    assert got.boxes == {"a.jpg": []} and list(got.skipped) == ["b.jpg", "c.jpg", "d.jpg"]


@pytest.mark.parametrize("winner", [{"ground_truth": True}, {"updated_at": "2024-06-01T10:00:00Z"}])
def test_one_of_several_annotations_counts(tmp_path, winner):
    put(tmp_path, task({"result": [FACE], **winner}, {"result": [], "updated_at": "2024-05-01T10:00:00Z"}))
    got = read(tmp_path)
    assert got.boxes == {"a.jpg": [BOX]} and "several annotations" in got.notes


@pytest.mark.parametrize(("parent", "expected"), [(None, [FIVE, None]), ("large", [None, FIVE])])
def test_keypoints_join_their_parent_or_the_box_around_them(tmp_path, parent, expected):
    large = result("rectanglelabels", {"x": 35, "y": 30, "width": 60, "height": 70}, id="large")
    points = [
        result("keypointlabels", {"x": x / 2, "y": y / 1.6, "width": 0.3}, [name], name, parentID=parent)
        for name, (x, y) in zip(NAMES, FIVE, strict=True)
    ]
    put(tmp_path, task([FACE, large, *points[::-1]]))
    assert read(tmp_path).landmarks == {"a.jpg": expected}


def test_choices_and_data_are_attributes(tmp_path):
    results = [FACE, result("choices", PLACE, ["glad"]), result("choices", {}, ["night"], "c", from_name="light")]
    put(tmp_path, task(results, data={"image": "a.jpg", "camera": 3, "split": "test"}))
    got = read(tmp_path)
    assert got.attributes == {"camera": [3], "light": ["night"], "mood": ["glad"]} and got.splits == {"a.jpg": "test"}


def test_json_min(tmp_path):
    row = {"image": "a.jpg", "id": 1, "annotator": 1, "box": [PLACE | SIZE], "label": [FACE["value"] | SIZE]}
    put(tmp_path, row, row | {"annotator": 2}, {"image": "b.jpg", "id": 2}, photos=["a.jpg", "b.jpg"])
    got = read(tmp_path)
    assert got.boxes == {"a.jpg": [BOX]} and list(got.skipped) == ["b.jpg"] and not got.attributes


@pytest.mark.parametrize("bad", [task([FACE], image="text"), task([result("labels", {"x": "?", "height": 1})]), 7])
def test_a_malformed_file_is_named(tmp_path, bad):
    put(tmp_path, task([FACE]), bad)
    with pytest.raises(UserError, match=r"01\.json is not Label Studio's JSON"):
        read(tmp_path)
