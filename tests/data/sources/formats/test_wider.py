import shutil

import numpy as np
import pytest
from datasets_on_disk import BOX, MARKS, only, wider
from support import labels, write

from mtcnn_data import UserError
from mtcnn_data.sources.source import read_sources

ZEROS = "0 0 0 0 0 0 0 0 0 0"


@pytest.mark.parametrize("empty", ["0\n", f"0\n{ZEROS}\n", f"1\n{ZEROS}\n"])
def test_wider_photo_without_faces(tmp_path, empty):
    wider(tmp_path, f"0--Parade/a.jpg\n{empty}0--Parade/b.jpg\n1\n361 98 263 339 0 0 0 0 0 0\n")
    assert labels(tmp_path) == {"WIDER_train/images/0--Parade/a.jpg": [], "WIDER_train/images/0--Parade/b.jpg": BOX}


def test_one_line_lists_are_told_apart_or_refused(tmp_path):
    path = wider(tmp_path, "0--Parade\\a.jpg 100 90 30 40\n", "wider_face_train.txt", (200, 160))
    assert list(labels(path).values()) == [[[100, 90, 130, 130]]]
    write(path, "0--Parade/a 140 100 190 150\n")
    assert list(labels(path).values()) == [[[140, 100, 190, 150]]]
    write(path, "0--Parade/a 10 10 50 50\n")
    with pytest.raises(UserError, match="--boxes corners"):
        labels(path)
    assert list(labels(path, boxes="xywh").values()) == [[[10, 10, 60, 60]]]


def test_retinaface_gives_landmarks_where_it_has_them(tmp_path):
    triples = " ".join(f"{x} {y} 0.0" for x, y in np.reshape(MARKS, (5, 2)))
    text = f"# 0--Parade/a.jpg\n30 30 50 60 {triples} 0.9\n90 30 20 20 {'-1.0 ' * 15}0.3\n"
    wider(tmp_path, text, "train/label.txt")
    (source,) = read_sources(tmp_path, "boxes")
    assert source.photos().faces[0, :14].tolist() == [30, 30, 80, 90, *MARKS]
    assert source.role == "complete" and np.isnan(source.photos().faces[1, 4:14]).all()


@pytest.mark.parametrize(
    "name",
    ["wider-one-line/wider_face_train.txt", "wider-one-line/wider_face_train_label.txt", "wider-retinaface/label.txt"],
)
def test_real_spellings_of_wider_agree(real, tmp_path, name):
    (tmp_path / "WIDER_train").symlink_to(real / "wider/WIDER_train")
    shutil.copy(real.parent / "formats" / name, tmp_path)
    first = "WIDER_train/images/0--Parade/0_Parade_Parade_0_904.jpg"
    assert np.allclose(labels(tmp_path)[first], BOX, atol=1)


def test_the_files_that_come_with_wider_cause_no_warning(tmp_path, caplog):
    wider(tmp_path, "0--Parade/b.jpg\n1\n361 98 263 339 2 0 0 0 1 0\n")
    for name in ("readme.txt", "wider_face_train.mat", "wider_face_test_filelist.txt"):
        write(tmp_path / "wider_face_split" / name, "0--Parade/a.jpg")
    write(tmp_path / "eval_tools/ground_truth/wider_easy_val.mat", "?")
    columns = only(tmp_path).faces.attributes
    assert (columns["blur"].to_pylist(), columns["occlusion"].to_pylist()) == ([2], [1])
    assert not caplog.text
