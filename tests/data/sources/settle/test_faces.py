import pytest
from datasets_on_disk import BOX, MARKS, blank, coco, only, table
from support import labels, write

from mtcnn_data import UserError
from mtcnn_data.core import limits
from mtcnn_data.sources.columns import LANDMARKS


def test_too_many_faces_are_refused(tmp_path):
    blank(tmp_path / "a.jpg")
    with pytest.raises(UserError, match="the limit is 10,000"):
        labels(write(tmp_path / "mine.csv", "image,x1,y1,x2,y2\n" + "a.jpg,1,2,30,40\n" * (limits.FACES_PER_PHOTO + 1)))


def test_the_same_labels_in_two_formats_count_once_and_keep_their_landmarks(tmp_path):
    table(tmp_path / "labels.csv", "a.jpg,362,99,624,437", "a.jpg,370,110,600,430", photos=["a.jpg"])
    coco(tmp_path / "other.json", {"keypoints": MARKS})
    faces = only(tmp_path).photos().faces
    assert sorted(faces[:, :4].tolist()) == [*BOX, [370, 110, 600, 430]]
    assert faces[faces[:, 0].argmin(), LANDMARKS].tolist() == MARKS


def test_two_versions_in_sibling_folders_count_once(tmp_path):
    blank(tmp_path / "set/images/a.jpg")
    for version in ("v1", "v2"):
        table(tmp_path / f"set/{version}/labels.csv", "a.jpg")
    assert labels("set") == {"../images/a.jpg": BOX}


def test_files_that_disagree_about_a_face_are_refused(tmp_path):
    table(tmp_path / "first.csv", "a.jpg", photos=["a.jpg"])
    table(tmp_path / "second.csv", "a.jpg,370,110,600,430")
    with pytest.raises(UserError, match=r"first\.csv and second\.csv put different boxes on one face of a\.jpg"):
        labels(tmp_path)
