import csv
import json
import tempfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import POINTS, ROOT, cli, own_dataset, photo, texture, tree, write

from mtcnn_data.building.splits import assign_splits
from mtcnn_data.labelling.convert import write_labels
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS
from mtcnn_data.sources.photo import SOUND, SPLITS
from mtcnn_data.sources.source import read_sources
from mtcnn_data.sources.usable import reasons_left_out

FORMATS = ["coco", "yolo", "voc", "csv"]
MARKS = np.array([0.3, 0.3, 0.7, 0.3, 0.5, 0.5, 0.35, 0.8, 0.65, 0.8])
# Namesakes, and names that file systems, lists or our own search might take for something else.
NAMES = [
    "a.jpg",
    "a.png",
    "x/a.jpg",
    "x/A.JPG",
    "images/x_a.jpg",
    "a copy.jpg",
    "é 名.jpg",
    "classes.png",
    "readme.jpg",
]
NAMES += ["a.jpg.png", "=1+1.jpg", "#2, <b>&;.bmp", "7.gif"]
TEXTS = ["", "Ann", "=SUM(A1)", "'=quoted", "-x", "@home", '<b>&amp;"', "José, 名", "007"]


def read_back(source, as_built=False, **options):
    """Each photo's split and faces, by its upright width and height. The tests give each photo a size of its own."""
    found = {}
    for read in read_sources(source, "boxes", LabelSettings(**options)):
        if as_built:
            assign_splits([read], 0.05)
        photos = read.photos()
        for at, open_picture in enumerate(photos.pictures()):
            picture, rows = open_picture(), slice(photos.first[at], photos.first[at] + photos.count[at])
            assert (picture.width, picture.height) not in found
            found[picture.width, picture.height] = {
                "split": SPLITS[photos.split[at]],
                "faces": photos.faces[rows],
                "identity": photos.face_identity[rows].tolist(),
                "pixels": picture.pixels[..., :3],
            } | {name: column.to_pylist()[rows] for name, column in photos.attributes.items()}
    return found


def marks_in(box):
    return (MARKS * np.tile(np.subtract(box[2:], box[:2]), 5) + np.tile(box[:2], 5)).tolist()


@st.composite
def faces(draw):
    x, y, width, height = (draw(st.integers(low, high)) / 4 for low, high in [(-8, 80), (-8, 80), (32, 80), (32, 80)])
    box = [x, y, x + width, y + height]
    flag = draw(st.sampled_from(["", "", "", "iscrowd", "invalid"]))
    return (
        dict(zip(["x1", "y1", "x2", "y2", *POINTS], box + marks_in(box) * draw(st.booleans()), strict=False))
        | {"class": "face" if flag else draw(st.sampled_from(["face", "face", "face with mask", "=hand & <arm>"]))}
        | {"iscrowd": int(flag == "iscrowd"), "invalid": int(flag == "invalid")}
        | {"identity": draw(st.sampled_from(TEXTS)), "=note": draw(st.sampled_from(TEXTS))}
        | {"age": draw(st.sampled_from(["", -3, 40]))}
    )


# YOLO counts a repeated row once.
PHOTO_FACES = st.lists(faces(), max_size=3, unique_by=lambda face: (face["x1"], face["y1"]))


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=15, phases=[Phase.generate])
@given(st.dictionaries(st.sampled_from(NAMES), st.tuples(st.sampled_from(SPLITS), PHOTO_FACES)))
def test_random_labels_come_back_the_same(format, labelled):
    plain = {"x1": 5, "y1": 5, "x2": 15, "y2": 15, "class": "face"}
    labelled = labelled | {"z.jpg": ("train", [plain])}
    with tempfile.TemporaryDirectory() as folder:
        for number, name in enumerate(labelled):
            photo(Path(folder, "in", name), texture(48 + number, 44))
        rows = [{"image": name, "split": split} | f for name, (split, each) in labelled.items() for f in each or [{}]]
        source = write(Path(folder, "in/faces.jsonl"), "\n".join(map(json.dumps, rows)))
        write_labels([source], format, f"{folder}/out")
        before, after = read_back(source, as_built=True), read_back(f"{folder}/out")

    assert before.keys() == after.keys()
    for size, old in before.items():
        new = after[size]
        assert new["split"] == old["split"] and (new["pixels"] == old["pixels"]).all()
        np.testing.assert_allclose(new["faces"][:, BOX], old["faces"][:, BOX], atol=1e-5)
        assert reasons_left_out(new["faces"], 10).tolist() == reasons_left_out(old["faces"], 10).tolist()
        absent = [None] * len(old["faces"])
        if format != "voc":
            np.testing.assert_allclose(new["faces"][:, LANDMARKS], old["faces"][:, LANDMARKS], atol=1e-5)
        for column in ("identity", "=note", "age") if format != "yolo" else ():
            assert new.get(column, absent) == old.get(column, absent)
        for at in np.flatnonzero(old["faces"][:, FLAW] == SOUND):
            assert (new.get("class", absent)[at] or "face") == (old.get("class", absent)[at] or "face")


@pytest.mark.parametrize("format", FORMATS)
def test_turned_and_rare_photos_are_written_as_a_build_sees_them(tmp_path, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(tmp_path / "in/turned.jpg", texture(120, 80), exif=exif)
    photo(tmp_path / "in/print.jpg", texture(90, 90).convert("CMYK"))
    photo(tmp_path / "in/scan.tif", texture(91, 90))
    photo(tmp_path / "in/misnamed.jpg", texture(92, 90), format="PNG")
    photo(tmp_path / "in/deep.png", Image.fromarray(np.asarray(texture(93, 90))[..., 0].astype(np.uint16) * 4))
    (tmp_path / "in/phone.heic").write_bytes((ROOT / "tests/data/images/turned.heic").read_bytes())
    own_dataset(tmp_path / "in", [[path.name, 2, 3, 14, 15] for path in (tmp_path / "in").iterdir()])
    assert "EXIF turn or their format: 5" in cli(f"data labels in --format {format} --out o").stdout

    before, after = read_back("in"), read_back("o")
    written = {path.name: Image.open(path) for path in Path("o").rglob("*") if path.suffix in (".jpg", ".png")}
    assert written.keys() == {"turned.jpg", "print.jpg", "scan.png", "misnamed.png", "deep.png", "phone.jpg"}
    for image in written.values():
        assert ImageOps.exif_transpose(image).size == image.size and image.mode == "RGB"
        assert np.abs(np.asarray(image, int) - before[image.size]["pixels"]).mean() < 3
        np.testing.assert_allclose(after[image.size]["faces"][:, BOX], [[2, 3, 14, 15]], atol=1e-5)


def test_a_public_datasets_photo_keeps_its_stored_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(tmp_path / "wider/WIDER_train/images/0--A/a.jpg", texture(120, 80), exif=exif)
    write(tmp_path / "wider/wider_face_split/wider_face_train_bbx_gt.txt", "0--A/a.jpg\n1\n90 10 20 30 0 0 0 0 0 0\n")
    assert "the role `complete`" in cli("data labels wider --format coco --out o").stdout
    assert read_back("o")[120, 80]["faces"][:, BOX].tolist() == [[90, 10, 110, 40]]


def test_several_sources_a_zip_and_photos_elsewhere(tmp_path):
    own_dataset(tmp_path / "one", [["a.jpg", 10, 10, 50, 50]])
    photo(tmp_path / "far/a.jpg", texture(100, 100))
    write(tmp_path / "two/labels.csv", "image,x1,y1,x2,y2\n../far/a.jpg,20,20,60,60\n")
    with zipfile.ZipFile("three.zip", "w") as archive:
        archive.write(photo(tmp_path / "z.jpg", texture(110, 100)), "a.jpg")
        archive.writestr("labels.csv", "image,x1,y1,x2,y2\na.jpg,30,30,70,70\n")
    before = tree(tmp_path)
    cli("data labels one two three.zip --format voc --out o")
    lefts = {size[0]: found["faces"][0, 0] for size, found in read_back("o").items()}
    assert lefts == {200: 10, 100: 20, 110: 30} and before.items() <= tree(tmp_path).items()
    assert {path.stat().st_nlink for path in Path("o/JPEGImages").iterdir()} == {1}


def test_pycocotools_reads_the_coco(tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    own_dataset(tmp_path / "in", [["é.jpg", 10, 20, 70, 100, *marks_in([10, 20, 70, 100])], ["b.jpg", 5, 5, 55, 65]])
    cli("data labels in --format coco --out o")
    coco = COCO("o/annotations/instances_train.json")
    first, second = coco.loadAnns(coco.getAnnIds())
    assert first["bbox"] == [10, 20, 60, 80] and first["keypoints"][:3] == [28, 44, 2] and not second["num_keypoints"]
    for image in coco.imgs.values():
        assert Image.open(f"o/images/train/{image['file_name']}").size == (image["width"], image["height"])
    scores = COCOeval(coco, coco.loadRes([note | {"score": 1} for note in (first, second)]), "bbox")
    scores.evaluate(), scores.accumulate(), scores.summarize()
    assert scores.stats[0] == pytest.approx(1)


def test_yolo_numbers_stay_in_range_and_every_change_is_told(tmp_path):
    boxes = [[-10, 10, 40, 60], [-60, 70, 40, 120], [190, 10, 290, 60], [300, 10, 350, 60], [60, 60, 60, 90]]
    sound = [["b.jpg", 10 * n, 10, 10 * n + 30, 40] for n in range(4)]
    own_dataset(tmp_path / "in", [["a.jpg", *box, *marks_in(box)] for box in boxes] + sound)
    told = cli("data labels in --format yolo --out o").stdout
    rows = np.loadtxt("o/labels/train/a.txt")
    assert rows[:, 1:5].min() >= 0 and rows[:, 1:5].max() <= 1 and rows[:, 5:].min() >= 0
    np.testing.assert_allclose(rows[:, 3] * 200, [50, 40, 10], atol=1e-4)
    assert rows[:, 0].tolist() == [0, 0, 1] and rows[:, 7].tolist() == [2, 0, 0]
    description = yaml.safe_load(Path("o/data.yaml").read_text())
    assert description["names"] == {0: "face", 1: "ignore"} and description["val"] == "images/train"
    for words in ("lie in 0..1: 1", "class `ignore`: 1", "no part of their photos: 2", "lies outside the photo: 2"):
        assert words in told
    cli("data labels in --format yolo --out plain --no-landmarks")
    assert np.loadtxt("plain/labels/train/a.txt").shape == (3, 5)


def test_a_photo_does_not_lose_its_only_box_or_its_person_in_silence(tmp_path):
    for number, name in enumerate("abcd"):
        photo(tmp_path / f"in/{name}.jpg", texture(100 + number, 100))
    rows = ["a.jpg,10,10,60,1e9,", "b.jpg,,,,,Ann", "c.jpg,10,10,60,60,", "d.jpg,10,10,60,60,"]
    write(tmp_path / "in/l.csv", "\n".join(["image,x1,y1,x2,y2,identity", *rows]))
    told = cli("data labels in --format coco --out coco").stdout
    assert "empty and invalid: 1" in told and "only `csv` holds: 1" in told
    assert reasons_left_out(read_back("coco")[100, 100]["faces"], 10).tolist() == ["empty box"]
    assert "now mean `no faces`: 1" in cli("data labels in --format yolo --out yolo").stdout
    assert "only `csv`" not in cli("data labels in --format csv --out csv").stdout
    assert list(read_sources("csv", "boxes")[0].column("identity")) == ["", "Ann", "", ""]


def test_users_text_stays_text(tmp_path):
    photo(tmp_path / "in/=a.jpg")
    attributes = {"=x": "=1+1", "width": 3, "height": 4, "person": "]]><!--\x01"}
    note = {"image_id": 1, "bbox": [10, 10, 50, 50], "attributes": attributes}
    write(tmp_path / "in/a.json", json.dumps({"images": [{"id": 1, "file_name": "=a.jpg"}], "annotations": [note]}))
    assert "`person` is called `own_person`" in cli("data labels in --format csv --out table").stdout
    with open("table/labels.csv", encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))]
    (read,) = read_back("table").values()
    assert read["=x"] == ["=1+1"] and read["identity"] == [""] and read["faces"][0, BOX].tolist() == [10, 10, 60, 60]
    cli("data labels in --format voc --out xml")
    values = ElementTree.parse("xml/Annotations/=a.xml").iterfind("object/attributes/attribute/value")
    assert [value.text for value in values] == ["=1+1", "3", "4", "]]><!-- "]


def test_the_classes_that_a_build_needs_are_named(tmp_path):
    photo(tmp_path / "in/a.jpg")
    write(tmp_path / "in/l.csv", "image,x1,y1,x2,y2,class\na.jpg,10,10,50,50,head\na.jpg,60,60,90,90,hand\n")
    assert "mtcnn-data preview o --classes head\n" in cli("data labels in --format yolo --out o --classes head").stdout
    assert read_back("o", classes=("head",))[200, 160]["class"] == ["head", "hand"]


def test_an_unreadable_photo_is_named_and_many_are_refused(tmp_path):
    own_dataset(tmp_path / "in", [[f"{n}.jpg", 10, 10, 50, 50] for n in range(21)])
    write(tmp_path / "in/3.jpg", "not a photo")
    assert "(unreadable photo): 1, such as 3.jpg" in cli("data labels in --format csv --out o").stdout
    assert "3.jpg" not in Path("o/labels.csv").read_text().replace("13.jpg", "")
    write(tmp_path / "in/4.jpg", "not a photo")
    assert "missing or unreadable" in cli("data labels in --format csv --out more", status=1).stderr
    assert not Path("more").exists()


def test_the_real_samples_come_back_the_same(real):
    for format, name in zip(FORMATS, ["wider", "celeba", "wider", "celeba"], strict=True):
        write_labels([real / name], format, format)
        (old,), (new,) = (read_sources(source, "boxes") for source in (real / name, format))

        def usable(source):
            photos = source.photos()
            digests = np.repeat(source.digests(), photos.count)
            used = reasons_left_out(photos.faces, 10) == ""
            return sorted(zip(digests[used].tolist(), photos.faces[used, BOX].round(3).tolist(), strict=True))

        old.digests()
        assign_splits([old], 0.05)
        assert usable(new) == usable(old) and sorted(new.split) == sorted(old.split)


def test_photos_that_a_build_holds_out_stay_held_out(tmp_path):
    for number in range(60):
        photo(tmp_path / f"in/p{number}.jpg", texture(40 + number, 40))
    own_dataset(tmp_path / "in", [[f"p{number}.jpg", 5, 5, 30, 30] for number in range(60)])
    write_labels(["in"], "coco", "o")
    before, after = ({size: f["split"] for size, f in read_back(s, as_built=True).items()} for s in ("in", "o"))
    assert before == after and set(before.values()) == {"train", "val"}


def test_numbered_people_of_two_sources_stay_apart(tmp_path):
    for name in "cd":
        photo(tmp_path / name / "a.jpg")
        write(tmp_path / name / f"{name}.csv", "image,x1,y1,x2,y2,identity\na.jpg,5,5,30,30,1\na.jpg,50,5,80,30,Ann\n")
    write_labels(["c", "d"], "csv", "o")
    assert sorted(read_sources("o", "boxes")[0].people) == ["", "Ann", "c/1", "d/1"]
