import math
import shutil

import numpy as np
import pytest
from label_support import BOX, FIVE, read
from support import photo, write

from mtcnn_data import UserError

ROW = "0 0.5 0.5 0.2 0.5"


def put(root, *paths, text=ROW):
    for path in paths:
        photo(root / f"{path}.jpg")
        write(root / f"{path}.txt".replace("images/", "labels/"), text)


def fractions(points, flag=""):
    return " ".join(f"{x / 200} {y / 160} {flag}" for x, y in points)


def ring(corners, x=100, y=80):
    angles = [2 * math.pi * at / corners for at in range(corners)]
    return [(x + 20 * math.cos(angle), y + 40 * math.sin(angle)) for angle in angles]


def test_several_classes_need_names(tmp_path):
    put(tmp_path, "images/train/a", text="1 0.5 0.5 0.2 0.5\n0 0.1 0.1 0.1 0.1\n")
    with pytest.raises(UserError, match="several classes"):
        read(tmp_path)
    write(tmp_path / "faces-v2.yml", "nc: 2\rnames: [no, face]\r")
    write(tmp_path / "yolov5s.yaml", "nc: 80\nbackbone: []\n")
    got = read(tmp_path)
    assert got.boxes == {"images/train/a.jpg": [BOX]} and "no (1)" in got.notes


@pytest.mark.parametrize(
    "config",
    [
        "train: ../one/images\nval: ../valid/images\ntest: ../test/images",
        "path: /content/datasets/faces\ntrain: one/images\nval: [valid/images]\ntest:",
        "path: ../datasets/faces\ntrain:\n  - one/images\nvalidation: valid",
        "train: C:\\Users\\me\\faces\\one\\images\nval: /home/me/faces/valid/images/",
        "Train: lists/a.txt\nValidation: lists/b.txt",
    ],
)
@pytest.mark.parametrize("named", ["", "mine.yaml"])
def test_yaml_chooses_photos_and_splits(tmp_path, config, named):
    put(tmp_path, "one/images/a", "valid/images/a", "extra/images/c")
    write(tmp_path / "lists/a.txt", "data/one/images/a.jpg\n")
    write(tmp_path / "lists/b.txt", "./valid/images/a.jpg\r\n")
    write(tmp_path / "mine.yaml", f"{config}\nnames:\n  0: face\n")
    got = read(tmp_path / named)
    assert got.splits == {"one/images/a.jpg": "train", "valid/images/a.jpg": "val"}
    assert got.skipped == {"extra/images/c.jpg": "not named in mine.yaml"}


def test_a_copy_reads_its_own_photos(tmp_path):
    put(tmp_path / "first", "images/train/a")
    write(tmp_path / "first/data.yaml", f"path: {tmp_path / 'first'}\ntrain: images/train\nnames: [face]")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    assert list(read(tmp_path / "second").boxes) == ["images/train/a.jpg"]


def test_an_absent_split_does_not_take_other_photos(tmp_path):
    put(tmp_path, "images/a", "images/b")
    write(tmp_path / "train.txt", "images/a.jpg")
    write(tmp_path / "data.yaml", "train: train.txt\nval: /old/valid/images\nnames: [face]")
    got = read(tmp_path)
    assert got.splits == {"images/a.jpg": "train"} and "/old/valid/images, which is not there" in got.notes


def test_yaml_apart_from_its_photos(tmp_path):
    put(tmp_path, "sets/faces/images/x/a")
    config = write(tmp_path / "configs/faces.yaml", "path: ../sets/faces\nval: images/x\nnames: [face]")
    assert read(config).splits == {"../sets/faces/images/x/a.jpg": "val"}


def test_val_that_repeats_train_holds_nothing_out(tmp_path):
    put(tmp_path, "images/train/a", text="")
    write(tmp_path / "data.yaml", "train: images/train\nval: images/train\nnames: [face]")
    assert read(tmp_path).splits == {"images/train/a.jpg": "train"}


def test_a_photo_in_two_splits_is_held_out(tmp_path):
    put(tmp_path, "images/a", "images/held/b")
    write(tmp_path / "data.yaml", "val: images/held\ntrain: images\nnames: [face]")
    assert read(tmp_path).splits == {"images/a.jpg": "train", "images/held/b.jpg": "val"}


def test_several_yamls_need_a_choice(tmp_path):
    put(tmp_path, "images/a")
    for name in ("fold1", "fold2"):
        write(tmp_path / f"{name}.yaml", "train: images\nnames: [face]")
    with pytest.raises(UserError, match=r"fold1\.yaml, fold2\.yaml"):
        read(tmp_path)


@pytest.mark.parametrize("text", ["names: [face", "names: {first: face}", "names: [face]\nkpt_shape: [5]"])
def test_malformed_yaml(tmp_path, text):
    put(tmp_path, "images/a")
    write(tmp_path / "data.yaml", text)
    with pytest.raises(UserError, match=r"data\.yaml"):
        read(tmp_path)


def test_unlabelled_photos_are_background_but_unlabelled_folders_are_not(tmp_path):
    put(tmp_path, "images/train/a")
    photo(tmp_path / "images/train/b.jpg")
    photo(tmp_path / "images/test/c.jpg")
    got = read(tmp_path)
    assert got.boxes == {"images/train/a.jpg": [BOX], "images/train/b.jpg": []}
    assert got.skipped == {"images/test/c.jpg": "no label file"}


def test_unlabelled_split_of_a_shared_folder_is_not_background(tmp_path):
    put(tmp_path, "images/a")
    photo(tmp_path / "images/b.jpg")
    write(tmp_path / "train.txt", "./images/a.jpg")
    write(tmp_path / "test.txt", "./images/b.jpg")
    write(tmp_path / "data.yaml", "train: train.txt\ntest: test.txt\nnames: [face]")
    assert read(tmp_path).skipped == {"images/b.jpg": "no label file"}


def test_label_files_without_photos_are_missing_photos(tmp_path):
    put(tmp_path, "images/a")
    write(tmp_path / "labels/classes.txt", "face")
    write(tmp_path / "labels/gone.txt", ROW)
    with pytest.raises(UserError, match=r"1 of 2 photos are missing.*gone\.txt"):
        read(tmp_path)


def test_labels_of_an_absent_folder_are_listed(tmp_path):
    put(tmp_path, "images/train/a")
    write(tmp_path / "labels/val/b.txt", ROW)
    assert read(tmp_path).skipped == {"labels/val/b.txt": "missing photo"}


@pytest.mark.parametrize(("photos", "texts"), [("images", "annotations"), ("img/x", "labels/x"), (".", "labels")])
def test_other_folder_names(tmp_path, photos, texts):
    photo(tmp_path / photos / "a.jpg")
    write(tmp_path / texts / "a.txt", ROW)
    assert list(read(tmp_path).boxes.values()) == [[BOX]]


@pytest.mark.parametrize(
    ("folder", "class_file", "source"),
    [
        ("shots", "shots/classes.txt", ""),
        ("shots", "faces.names", ""),
        ("shots", "classes.txt", "shots"),
        ("train", "train/_darknet.labels", ""),
        ("images/train", "labels/classes.txt", ""),
        ("images/train", "classes.txt", "images/train"),
        ("train/images", "data.yaml", "train"),
    ],
)
def test_class_files(tmp_path, folder, class_file, source):
    put(tmp_path, f"{folder}/a", text="0 0.1 0.1 0.1 0.1\n1 0.5 0.5 0.2 0.5")
    is_yaml = class_file == "data.yaml"
    write(tmp_path / class_file, "train: train/images\nnames: [hand, face]" if is_yaml else "hand\r\nface\r\n")
    assert list(read(tmp_path / source).boxes.values()) == [[BOX]]


def test_each_folder_has_its_own_classes(tmp_path):
    for folder, names in (("train", "face\nhand"), ("val", "hand\nface")):
        put(tmp_path, f"{folder}/a")
        write(tmp_path / folder / "classes.txt", names)
    assert read(tmp_path).boxes == {"train/a.jpg": [BOX], "val/a.jpg": []}


@pytest.mark.parametrize("corners", [4, 5, 7, 8, 10, 40])
@pytest.mark.parametrize("centre", [(100, 80), (45, 45)])
@pytest.mark.parametrize("confidence", ["", "0.9"])
def test_polygons_give_their_box(tmp_path, corners, centre, confidence):
    points = ring(corners, *centre)
    put(tmp_path, "a", text=f"0 {fractions(points)} {confidence}")
    got = read(tmp_path)
    assert got.boxes["a.jpg"] == [pytest.approx([*np.min(points, 0), *np.max(points, 0)], abs=0.01)]
    assert got.landmarks["a.jpg"] == [None]


@pytest.mark.parametrize("flag", ["", "2", "0.98"])
@pytest.mark.parametrize("confidence", ["", "0.9"])
@pytest.mark.parametrize("is_stated", [False, True])
def test_five_keypoints(tmp_path, flag, confidence, is_stated):
    absent = "0 0 0 " if flag else "-1 -1 "
    put(tmp_path, "a", text=f"{ROW} {fractions(FIVE, flag)} {confidence}\n0 0.1 0.1 0.1 0.1 {absent * 5}")
    if is_stated:
        write(tmp_path / "data.yaml", f"kpt_shape: [5, {3 if flag else 2}]\nflip_idx: [1, 0, 2, 4, 3]")
    got = read(tmp_path)
    assert got.boxes["a.jpg"][0] == BOX and got.landmarks["a.jpg"] == [FIVE, None]


def test_keypoints_go_by_their_names(tmp_path):
    put(tmp_path, "a", text=f"{ROW} {fractions([FIVE[at] for at in (2, 0, 1, 3, 4)], 2)}")
    config = "names: [face]\nkpt_shape: [5, 3]\nflip_idx: [0, 2, 1, 4, 3]\n"
    write(tmp_path / "data.yaml", config)
    got = read(tmp_path)
    assert got.landmarks["a.jpg"] == [None] and "keypoints of 1 boxes are left out, since flip_idx" in got.notes
    write(tmp_path / "data.yaml", config + "kpt_names:\n  0: [nose, left_eye, right_eye, left_mouth, right_mouth]")
    assert read(tmp_path).landmarks["a.jpg"] == [FIVE]


def test_other_keypoints_are_left_out_and_counted(tmp_path):
    put(tmp_path, "a", text=f"{ROW} {fractions([*FIVE, (100, 50)], 2)}")
    got = read(tmp_path)
    assert got.boxes["a.jpg"] == [BOX] and "keypoints of 1 boxes are left out" in got.notes


def test_confidence_is_an_attribute(tmp_path):
    put(tmp_path, "a", text=f"{ROW} 0.75")
    assert read(tmp_path).attributes == {"confidence": [0.75]}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"{ROW}\r\n{ROW}\r\n\r\n", "utf-8-sig"),
        (f"# exported\n{ROW}", "utf-16"),
        ("class,x,y,w,h\n0,0.5,0.5,0.2,0.5", "utf-8"),
        ("0.0\t0,5\t0,5\t0,2\t0,5", "utf-8"),
    ],
)
def test_other_ways_to_save_a_row(tmp_path, text, encoding):
    write(photo(tmp_path / "a.jpg").with_suffix(".txt"), text, encoding)
    assert read(tmp_path).boxes == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    "row",
    [
        "0 100 80 40 80",
        "0 0.5 0.5 0.2",
        "0.5 0.5 0.2 0.5 0",
        "face 0.5 0.5 0.2 0.5",
        "a caption",
        "0 nan 0.5 0.2 0.5",
        f"{ROW} 0.9 1",
        f"{ROW} 90 60 110 60 100 80 92 100 108 100",
    ],
)
def test_a_bad_row_is_named(tmp_path, row):
    put(tmp_path, "a")
    put(tmp_path, "b", text=f"\n{row}")
    with pytest.raises(UserError, match=r"b\.txt, line 2"):
        read(tmp_path)


def test_captions_are_not_labels(tmp_path):
    put(tmp_path, "a", text="a photo of 2 people")
    with pytest.raises(UserError, match="no face boxes"):
        read(tmp_path)
