import json

import pytest
from label_support import BOX, FIVE, NAMES, read
from support import photo, write

from mtcnn_data import UserError


def shape(kind, points, label="face", **more):
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}, **more}


def put(root, shapes, stem="a", **more):
    photo(root / f"{stem}.jpg")
    document = {"shapes": shapes, "imagePath": f"{stem}.jpg", "imageData": None, "imageWidth": 200, "imageHeight": 160}
    return write(root / f"{stem}.json", json.dumps(document | more, sort_keys=True))


def points(names=NAMES, shift=0, **more):
    return [shape("point", [[x + shift, y]], name, **more) for name, (x, y) in zip(names, FIVE, strict=True)]


FACE = shape("rectangle", [[120, 40], [80, 120]])


def test_shapes_give_their_boxes(tmp_path):
    polygon = shape(None, [[100, 40], [120, 120], [80, 100]])
    put(tmp_path, [FACE, polygon, shape("circle", [[50, 50], [53, 54]]), shape("line", [[0, 0], [9, 9]])])
    put(tmp_path, [], "b", imageData="A" * 100_000)
    photo(tmp_path / "c.jpg")
    got = read(tmp_path)
    assert got.boxes == {"a.jpg": [BOX, BOX, [45, 45, 55, 55]], "b.jpg": []}
    assert got.skipped == {"c.jpg": "no label file"}
    assert read(tmp_path / "b.json").boxes == {"b.jpg": []}


@pytest.mark.parametrize("names", [NAMES, ["eye", "eye", "nose", "mouth", "mouth"], ["landmark"] * 5, "12345"])
def test_points_join_the_face_that_they_lie_in(tmp_path, names):
    person = shape("rectangle", [[0, 0], [200, 160]], "person")
    put(tmp_path, [person, shape("rectangle", [[10, 40], [50, 120]]), *points(names), FACE])
    assert read(tmp_path).landmarks == {"a.jpg": [None, FIVE]}


def test_a_group_beats_containment(tmp_path):
    put(tmp_path, [FACE, shape("rectangle", [[60, 20], [190, 150]], group_id=0), *points(group_id=0)[::-1]])
    assert read(tmp_path).landmarks == {"a.jpg": [None, FIVE]}


def test_points_outside_a_box_are_not_its_own(tmp_path):
    put(tmp_path, [FACE, *points(shift=60)])
    assert read(tmp_path).landmarks == {"a.jpg": [None, [[x + 60, y] for x, y in FIVE]]}


def test_points_that_place_no_face_are_not_background(tmp_path):
    put(tmp_path, points())
    put(tmp_path, points()[:2], "b")
    got = read(tmp_path)
    assert got.landmarks == {"a.jpg": [FIVE]} and got.skipped == {"b.json": "shapes that give no box"}


def test_flags_are_attributes(tmp_path):
    put(tmp_path, [FACE | {"flags": {"occluded": True}}], flags={"night": False})
    assert read(tmp_path).attributes == {"night": [False], "occluded": [True]}


def test_a_windows_path_finds_the_photo(tmp_path):
    put(tmp_path / "out", [FACE], imagePath="..\\shots\\first.jpg")
    (tmp_path / "out/a.jpg").rename(photo(tmp_path / "shots/first.jpg"))
    assert read(tmp_path).boxes == {"shots/first.jpg": [BOX]}


@pytest.mark.parametrize("shapes", [[{"label": "face"}], [shape("rectangle", [[1, 2]])], [shape("polygon", [1, 2])]])
def test_a_malformed_file_is_named(tmp_path, shapes):
    put(tmp_path, shapes)
    with pytest.raises(UserError, match=r"a\.json is not LabelMe JSON"):
        read(tmp_path)
