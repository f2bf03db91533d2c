import pytest
from datasets_on_disk import TABLE, only, table

from mtcnn_data import UserError
from mtcnn_data.sources.class_names import is_face_class
from mtcnn_data.sources.columns import FLAW
from mtcnn_data.sources.photo import CROWD, INVALID, OTHER_CLASS, SOUND


def flaws(folder, *names, **settings):
    rows = [f"a.jpg,{50 * at},2,{50 * at + 30},40,{name}" for at, name in enumerate(names)]
    faces = (
        only(table(folder / "mine.csv", *rows, header=f"{TABLE},class", photos=["a.jpg"]), **settings).photos().faces
    )
    return faces[faces[:, 0].argsort(), FLAW].tolist()


def test_names_of_faces():
    faces = ["face", "Faces", "Human face", "humanface", "face_with_mask", "masked-face", "face-detection", "face1"]
    others = ["surface", "face_mask", "face_shield", "no_face", "cat face", "person", "facebook", "head"]
    assert list(filter(is_face_class, faces + others)) == faces


def test_other_classes_are_left_out_and_named(tmp_path, caplog):
    assert flaws(tmp_path, "mask", "face") == [OTHER_CLASS, SOUND]
    assert "mask (1)" in caplog.text


@pytest.mark.parametrize("classes", [["person"], ["surface"], ["0", "1"], ["with_mask", "without_mask"]])
def test_without_a_face_class_the_user_must_choose(tmp_path, classes):
    with pytest.raises(UserError, match="--classes"):
        flaws(tmp_path, *classes)
    assert set(flaws(tmp_path, *classes, classes=("all",))) == {SOUND}


def test_chosen_classes(tmp_path):
    assert flaws(tmp_path, "0.0", "1.0", classes=("1",)) == [OTHER_CLASS, SOUND]
    with pytest.raises(UserError, match="No box has the class 'msk'"):
        flaws(tmp_path, "face", "mask", classes=("face", "msk"))


def test_crowd_and_ignore_are_flags(tmp_path, caplog):
    assert flaws(tmp_path, "0", "crowd", "ignore") == [SOUND, CROWD, INVALID]
    assert "leaving out" not in caplog.text


def test_a_lone_unnamed_class_is_a_face_beside_a_named_one(tmp_path):
    table(tmp_path / "numbered.csv", "a.jpg,300,2,330,40,0", header=f"{TABLE},class")
    flaws(tmp_path, "face")
    assert only(tmp_path).photos().faces[:, FLAW].tolist() == [SOUND, SOUND]
