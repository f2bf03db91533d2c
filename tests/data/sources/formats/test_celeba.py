import shutil

import pytest
from datasets_on_disk import BOX, MARKS, celeba, only
from support import labels, write

from mtcnn_data import UserError
from mtcnn_data.sources.source import read_sources


def test_celeba_lists_join_by_name_and_a_wrong_count_warns_once(tmp_path, caplog):
    boxes = "202599\nimage_id x_1 y_1 width height\n1.jpg 361 98 263 339\n2.jpg 1 2 30 40\n"
    celeba(tmp_path, list_bbox_celeba=boxes, list_eval_partition="2.jpg 2\n1.jpg 0\n")
    (source,) = read_sources(tmp_path, "boxes")
    assert source.photos().faces[:, :4].tolist() == [*BOX, [1, 2, 31, 42]]
    assert source.photos().split.tolist() == [0, 2]
    assert len(caplog.records) == 1 and "202599" in caplog.text


@pytest.mark.parametrize("folder", ["img_align_celeba/img_align_celeba", "img_celeba"])
def test_wild_boxes_are_never_used_on_aligned_photos(tmp_path, folder):
    celeba(tmp_path, (178, 218), folder, list_bbox_celeba="1.jpg 361 98 263 339\n")
    with pytest.raises(UserError, match="aligned 178x218"):
        labels(tmp_path)
    write(tmp_path / "list_landmarks_align_celeba.txt", f"1.jpg {' '.join(map(str, MARKS))}\n")
    (source,) = read_sources(tmp_path, "boxes")
    assert source.role == "landmarks" and source.photos().faces[0, 4:14].tolist() == MARKS
    assert source.photos().faces[0, 2] < 178


def test_celeba_rows_may_repeat_but_not_disagree(tmp_path):
    celeba(tmp_path, list_bbox_celeba="1.png 361 98 263 339\n2.jpg 1 2 30 40\n1.png 361 98 263 339\n")
    assert labels(tmp_path)["img_celeba/1.jpg"] == BOX
    celeba(tmp_path, list_bbox_celeba="1.jpg 1 2 30 40\n1.jpg 1 2 30 41\n2.jpg 1 2 30 40\n")
    with pytest.raises(UserError, match=r"line 2: 1\.jpg is listed twice"):
        labels(tmp_path)


def test_real_kaggle_and_aligned_celeba(real, tmp_path):
    shutil.copytree(real.parent / "formats/celeba-kaggle", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o755)
    (tmp_path / "img_celeba").symlink_to(real / "celeba/Img/img_celeba")
    assert labels(tmp_path)["img_celeba/000001.jpg"] == [[95, 71, 321, 384]]
    assert len(labels(real.parent / "formats/celeba-aligned")) == 49


def test_attributes_and_people_join_by_name(tmp_path):
    lists = {"list_attr_celeba": "1\nBald Eyeglasses\n2.jpg -1  1\n", "identity_CelebA": "2.jpg 40000\n1.jpg 7\n"}
    source = only(celeba(tmp_path, list_bbox_celeba="1.jpg 361 98 263 339\n2.jpg 1 2 30 40\n", **lists))
    columns = {name: values.to_pylist() for name, values in source.faces.attributes.items()}
    assert columns == {"Bald": [None, 0], "Eyeglasses": [None, 1]}
    assert list(source.column("identity")) == ["7", "40000"]
