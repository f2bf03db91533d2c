import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import POINTS, labels, own_dataset, rows_of, write

from mtcnn_data import UserError, build_faces
from mtcnn_data.core import limits
from mtcnn_data.sources.folder import Folder
from mtcnn_data.sources.source import read_sources

BOX = [[361, 98, 624, 437]]
MARKS = [40, 50, 70, 50, 55, 65, 45, 80, 68, 80]
ZEROS = "0 0 0 0 0 0 0 0 0 0"


def photo(path, size=(700, 500)):
    return support.photo(path, Image.new("RGB", size))


def wider(folder, text, name="wider_face_split/wider_face_train_bbx_gt.txt", size=(700, 500)):
    for stem in "abc":
        photo(folder / f"WIDER_train/images/0--Parade/{stem}.jpg", size)
    return write(folder / name, text)


def celeba(folder, size=(700, 500), photos="img_celeba", **lists):
    for name in ("1.jpg", "2.jpg"):
        photo(folder / photos / name, size)
    for name, text in lists.items():
        write(folder / f"{name}.txt", text)
    return folder


@pytest.mark.parametrize("empty", ["0\n", f"0\n{ZEROS}\n", f"1\n{ZEROS}\n"])
def test_wider_photo_without_faces(tmp_path, empty):
    wider(tmp_path, f"0--Parade/a.jpg\n{empty}0--Parade/b.jpg\n1\n361 98 263 339 0 0 0 0 0 0\n")
    assert labels(tmp_path) == {"WIDER_train/images/0--Parade/a.jpg": [], "WIDER_train/images/0--Parade/b.jpg": BOX}


def test_facepoint_rows_are_left_right_top_bottom(tmp_path):
    photo(tmp_path / "lfw_5590/Some One_0001.jpg")
    write(tmp_path / "testImageList.txt", f"lfw_5590\\Some One_0001.jpg 84 161 92 169 {' '.join(map(str, MARKS))}\r\n")
    (source,) = read_sources(tmp_path, "boxes")
    assert source.photos().faces[:, :14].tolist() == [[84, 92, 161, 169, *MARKS]]
    assert (source.role, source.photos().split[0], source.photos().identity[0]) == ("landmarks", 2, "Some One")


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


def test_plain_lfw_points_to_the_other_commands(demo):
    with pytest.raises(UserError, match=r"landmark lists.*build-faces"):
        labels(demo / "lfw")


def test_datasets_beside_and_below_are_all_found(demo, tmp_path):
    celeba(tmp_path, list_bbox_celeba="1.jpg 361 98 263 339\n")
    (tmp_path / "more").symlink_to(demo / "facepoint")
    assert [source.name for source in read_sources([tmp_path, tmp_path / "more"], "boxes")] == ["celeba", "facepoint"]
    assert len(read_sources(tmp_path, "boxes")) == 2


def test_no_dataset_says_what_to_put_where():
    with pytest.raises(UserError, match=r"(?s)data.*celeba/.*wider/"):
        read_sources(None, "boxes")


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


def test_zips_read_as_if_unpacked(tmp_path):
    wider(tmp_path / "plain", "0--Parade/b.jpg\n1\n361 98 263 339 0 0 0 0 0 0\n")
    for name in ("WIDER_train", "wider_face_split"):
        shutil.make_archive(tmp_path / "zipped" / name, "zip", tmp_path / "plain", name)
    with zipfile.ZipFile(tmp_path / "zipped/WIDER_train.zip", "a") as archive:
        archive.writestr("../../escaped.jpg", b"")
    whole = shutil.make_archive(tmp_path / "whole", "zip", tmp_path, "plain")
    assert labels(tmp_path / "zipped") == labels(tmp_path / "plain") == labels(whole) != {}


def test_coco_keypoints_are_put_in_the_pictures_order(tmp_path):
    photo(tmp_path / "images/a.jpg")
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


def test_yolo(tmp_path):
    for name, text in (("a", "1 0.5 0.5 0.2 0.5\n0 0.1 0.1 0.1 0.1\n"), ("b", "")):
        photo(tmp_path / f"images/train/{name}.jpg", (200, 160))
        write(tmp_path / f"labels/train/{name}.txt", text)
    with pytest.raises(UserError, match="several classes"):
        labels(tmp_path)
    write(tmp_path / "data.yaml", "names: [cat, face]\n")
    assert labels(tmp_path) == {"images/train/a.jpg": [[80, 40, 120, 120]], "images/train/b.jpg": []}


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_own_tables(tmp_path, suffix):
    photo(tmp_path / "a.jpg")
    row = {"File Name": "A.JPG", "x": 361, "y": 98, "W": 263, "H": 339, "identity": "Zoë"} | dict.fromkeys(POINTS)
    frame, path = pd.DataFrame([row]), tmp_path / f"mine.{suffix}"
    {"parquet": frame.to_parquet, "csv": frame.to_csv}.get(
        suffix, lambda p: frame.to_json(p, orient="records", lines=True)
    )(path)
    (source,) = read_sources(path, "boxes")
    assert (source.name, source.role, source.photos().identity[0]) == ("mine", "partial", "Zoë")
    assert labels(tmp_path) == {"a.jpg": BOX}


@given(
    separator=st.sampled_from([",", ";", "\t", ", ", " "]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "Our faces", "# exported"]),
    case=st.sampled_from([str.lower, str.upper]),
    stem=st.sampled_from(["a", "顔", "Łódź"]),
    blank=st.booleans(),
    celeba_names=st.booleans(),
    x=st.integers(0, 400),
)
def test_a_file_reads_the_same_however_it_was_saved(
    separator, ending, encoding, title, case, stem, blank, celeba_names, x
):
    with tempfile.TemporaryDirectory() as name:
        folder, left = Path(name), f"{x}.5".replace(".", "," if separator in ";\t" else ".")
        photo(folder / f"{stem}.jpg")
        rows = [
            [title],
            map(case, ["image_id", "x_1", "y_1", "width", "height"]),
            [""] * 5 * blank,
            [f"{stem}.jpg", left, "2", "30", "40"],
        ]
        text = ending.join(separator.join(row) for row in rows)
        write(folder / ("list_bbox_celeba.csv" if celeba_names else "mine.csv"), text, encoding)
        assert labels(folder) == {f"{stem}.jpg": [[x + 0.5, 2, x + 30.5, 42]]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg;1;2;x;4", r"line 3: 'x' stands where a number should"),
        ("a.jpg;1;2;1,024;400", "line 3: '1,024' may be thousands or decimals"),
        ("a.jpg;1;2;3;4;5", "line 3: more cells"),
        ("a.jpg;1,5;2;1.024;400", "line 3: '1.024' may be thousands or decimals"),
        ("Total;1;2;30;40", "line 3: 'Total' is not a photo's name"),
        (";1;2;3;4", "line 3: the row names no photo"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    photo(tmp_path / "a.jpg")
    with pytest.raises(UserError, match=message):
        labels(write(tmp_path / "mine.csv", f"image;x1;y1;x2;y2\na.jpg;1;2;30;40\n{row}\n"))


def test_tabs_keep_names_with_spaces_and_stray_files_do_no_harm(tmp_path):
    photo(tmp_path / "a 1.jpg")
    write(tmp_path / "mine.tsv", "image\tx1\ty1\tx2\ty2\tidentity\na 1.jpg\t361\t98\t624\t437\tPerson\xa012\n")
    write(tmp_path / "empty.txt", "")
    write(tmp_path / "other.parquet", "?")
    assert labels(tmp_path) == {"a 1.jpg": BOX}
    assert read_sources(tmp_path, "boxes")[0].photos().identity[0] == "Person 12"


def test_scattered_rows_of_one_photo_merge(tmp_path):
    for name in "ab":
        photo(tmp_path / f"{name}.jpg")
    rows = "a.jpg,1,2,30,40,train,Al\nb.jpg,5,6,70,80,train,Bo\nA.JPG,3,4,50,60,test,Cy\n"
    (source,) = read_sources(write(tmp_path / "mine.csv", f"image,x1,y1,x2,y2,split,identity\n{rows}"), "boxes")
    photos = source.photos(np.array([1, 0]))
    assert [faces[:, 0].tolist() for faces in photos.each_faces()] == [[5], [1, 3]]
    assert (photos.identity.tolist(), photos.split.tolist()) == (["Bo", ""], [0, 2])


@pytest.mark.parametrize("given", [["set"], ["set/train", "set/test/labels.csv"], ["set/train", "set/test"]])
def test_a_folder_named_test_is_never_trained_on(tmp_path, given):
    for split in ("train", "test"):
        own_dataset(tmp_path / "set" / split, [["a.jpg", 1, 2, 30, 40]])
    (source,) = read_sources(given, "boxes")
    assert (source.name, dict(zip(source.column("image"), source.split, strict=True))) == (
        "set",
        {"train/a.jpg": 0, "test/a.jpg": 2},
    )


def test_celeba_rows_may_repeat_but_not_disagree(tmp_path):
    celeba(tmp_path, list_bbox_celeba="1.png 361 98 263 339\n2.jpg 1 2 30 40\n1.png 361 98 263 339\n")
    assert labels(tmp_path)["img_celeba/1.jpg"] == BOX
    celeba(tmp_path, list_bbox_celeba="1.jpg 1 2 30 40\n1.jpg 1 2 30 41\n2.jpg 1 2 30 40\n")
    with pytest.raises(UserError, match=r"line 2: 1\.jpg is listed twice"):
        labels(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that differ by case, and of any bytes")
def test_odd_names_of_files_and_people(tmp_path):
    for name in ("Jos\udce9/\udcff.jpg", "Al/a.jpg", "Al/A.jpg"):
        photo(tmp_path / "people" / name)
    assert set(rows_of(build_faces("people", size=16))["identity"]) == {"Al", "Jos\\udce9"}
    folder = Folder(str(tmp_path / "people"))
    assert folder.file("al/A.jpg").name == "A.jpg" and folder.file("Al/a.JPG") is None


def test_too_many_faces_are_refused(tmp_path):
    photo(tmp_path / "a.jpg")
    with pytest.raises(UserError, match="the limit is 10,000"):
        labels(write(tmp_path / "mine.csv", "image,x1,y1,x2,y2\n" + "a.jpg,1,2,30,40\n" * (limits.FACES_PER_PHOTO + 1)))


def test_class_lists_from_another_machine(tmp_path):
    photo(tmp_path / "datasets/007/a b.jpg")
    write(tmp_path / "cls_train.txt", "0;E:\\faces\\datasets\\007\\a b.jpg\n")
    (source,) = read_sources(tmp_path, "people")
    assert (source.photos().image[0], source.photos().identity[0]) == ("datasets/007/a b.jpg", "0")


def test_a_contests_numbers_may_be_a_spreadsheets(tmp_path):
    for name in ("7/a", "7/b", "08/a", "08/b"):
        photo(tmp_path / f"data/{name}.jpg")
    (source,) = read_sources(write(tmp_path / "annos.csv", "id,label\n7.0,1e+00\n08,0.00\n"), "pairs")
    assert source.pairs[:, :3].tolist() == [[0, 1, 1], [2, 3, 0]]


def test_lfw_pairs_have_folds(demo):
    (source,) = read_sources(demo / "lfw/pairs.txt", "pairs")
    people = source.photos().identity[source.pairs[:, :2]]
    assert ((people[:, 0] == people[:, 1]) == source.pairs[:, 2]).all()
    assert source.pairs[:, 3].tolist() == sorted(2 * list(range(10)))


def test_real_samples_are_recognised(real):
    sizes = {need: {s.name: len(s) for s in read_sources(real, need)} for need in ("boxes", "people")}
    assert sizes["boxes"] == {"celeba": 91, "facepoint": 500, "wider": 92}
    assert sizes["people"] == {"casia": 274, "celeba": 91, "contest": 200, "lfw": 236}


@pytest.mark.parametrize(
    "name",
    ["wider-one-line/wider_face_train.txt", "wider-one-line/wider_face_train_label.txt", "wider-retinaface/label.txt"],
)
def test_real_spellings_of_wider_agree(real, tmp_path, name):
    (tmp_path / "WIDER_train").symlink_to(real / "wider/WIDER_train")
    shutil.copy(real.parent / "formats" / name, tmp_path)
    first = "WIDER_train/images/0--Parade/0_Parade_Parade_0_904.jpg"
    assert np.allclose(labels(tmp_path)[first], BOX, atol=1)


def test_real_kaggle_and_aligned_celeba(real, tmp_path):
    shutil.copytree(real.parent / "formats/celeba-kaggle", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o755)
    (tmp_path / "img_celeba").symlink_to(real / "celeba/Img/img_celeba")
    assert labels(tmp_path)["img_celeba/000001.jpg"] == [[95, 71, 321, 384]]
    assert len(labels(real.parent / "formats/celeba-aligned")) == 49
