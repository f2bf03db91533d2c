import pytest
from label_support import BOX, FIVE, read
from support import photo, write

from mtcnn_data import UserError
from mtcnn_data.sources.columns import FLAW
from mtcnn_data.sources.photo import INVALID, SOUND
from mtcnn_data.sources.source import read_sources

MARKED = "80 40 120 120 " + " ".join(f"{x} {y} 0.0" for x, y in FIVE)


def test_corners_landmarks_and_splits(tmp_path):
    for path in ("train/images/0--Parade/a b.jpg", "train/images/0--Parade/c.jpg", "val/images/d.jpg"):
        photo(tmp_path / path)
    rows = ["# 0--Parade/a b.jpg 200 160", MARKED, "1 2 30 40" + " -1" * 15, "# 0--Parade/c.jpg 200 160"]
    write(tmp_path / "train/labelv2.txt", "\n".join(rows))
    write(tmp_path / "val/labelv2.txt", "# d.jpg 400 320\n160 80 240 240\n")
    got = read(tmp_path)
    assert list(got.boxes.values()) == [[BOX, [1, 2, 30, 40]], [], [BOX]]
    assert got.landmarks["train/images/0--Parade/a b.jpg"] == [FIVE, None]
    assert list(got.splits.values()) == ["train", "train", "test"]


def test_ignored_faces_are_invalid(tmp_path):
    photo(tmp_path / "images/a.jpg")
    write(tmp_path / "labelv2.txt", "# a.jpg 200 160\n80 40 120 120 0\n1 2 30 40 1\n")
    (source,) = read_sources(tmp_path, "boxes")
    (faces,) = source.photos().each_faces()
    assert source.role == "complete" and faces[:, FLAW].tolist() == [SOUND, INVALID]


def test_beside_the_official_list_it_counts_once(tmp_path):
    photo(tmp_path / "WIDER_train/images/a.jpg")
    write(tmp_path / "wider_face_split/wider_face_train_bbx_gt.txt", "a.jpg\n1\n80 40 40 80 0 0 0 0 0 0\n")
    write(tmp_path / "train/labelv2.txt", f"# a.jpg 200 160\n{MARKED}\n")
    assert read(tmp_path).landmarks == {"WIDER_train/images/a.jpg": [FIVE]}


@pytest.mark.parametrize("row", ["80 40 120", "# b.jpg"])
def test_a_bad_row_is_named(tmp_path, row):
    photo(tmp_path / "images/a.jpg")
    write(tmp_path / "labelv2.txt", f"# a.jpg 200 160\n{MARKED}\n{row}\n")
    with pytest.raises(UserError, match=r"labelv2\.txt, line 3"):
        read(tmp_path)
