import pytest
from label_support import BOX, read
from support import photo, write

from mtcnn_data import UserError

BNDBOX = "<bndbox><xmin>80</xmin><xmax>120.0</xmax><ymin> 40 </ymin><ymax>120</ymax></bndbox>"
FACE = f"<object><name>face</name>{BNDBOX}</object>"


def xml(name="a.jpg", objects=FACE, size=(200, 160)):
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f'<annotation verified="yes"><filename>{name}</filename>{stated}{objects}</annotation>'


@pytest.mark.parametrize(
    ("photos", "files"),
    [
        ("", ""),
        ("images/", "annotations/"),
        ("JPEGImages/x/", "Annotations/x/"),
        ("shots/", "boxes/"),
        ("", "xml/"),
        ("images/", ""),
    ],
)
def test_layouts(tmp_path, photos, files):
    for name in "abc":
        photo(tmp_path / f"{photos}{name}.png")
    write(tmp_path / f"{files}a.xml", xml())
    write(tmp_path / f"{files}b.xml", xml("b.png", ""))
    got = read(tmp_path)
    assert got.boxes == {f"{photos}a.png": [BOX], f"{photos}b.png": []}
    assert got.skipped == {f"{photos}c.png": "no label file"}


@pytest.mark.parametrize(("photos", "files"), [("{}", "{}"), ("images/{}", "labels/{}"), ("{}/img", "{}/ann")])
def test_split_folders_keep_namesakes_apart(tmp_path, photos, files):
    for split in ("train", "valid"):
        photo(tmp_path / photos.format(split) / "a.jpg")
        write(tmp_path / files.format(split) / "a.xml", xml(objects=FACE if split == "valid" else ""))
    got = read(tmp_path)
    train, val = (f"{photos.format(split)}/a.jpg" for split in ("train", "valid"))
    assert got.splits == {train: "train", val: "val"} and got.boxes == {train: [], val: [BOX]}


def test_devkit_lists_give_the_splits(tmp_path, caplog):
    root = tmp_path / "VOCdevkit/VOC2007"
    for stem, split in (("000001", "train"), ("000002", "val"), ("000003", "test")):
        photo(root / f"JPEGImages/{stem}.jpg")
        photo(root / f"SegmentationClass/{stem}.png")
        write(root / f"Annotations/{stem}.xml", xml())
        write(root / f"ImageSets/Main/{split}.txt", f"{stem}\n")
    write(root / "ImageSets/Main/trainval.txt", "000001\n000002\n")
    got = read(tmp_path)
    assert list(got.splits.values()) == ["train", "val", "test"] and not got.skipped
    assert "Passing over" not in caplog.text
    with pytest.raises(UserError, match="Name the folder that holds both"):
        read(root / "Annotations")
    assert read(root / "Annotations/000002.xml").boxes == {"../JPEGImages/000002.jpg": [BOX]}


def test_the_stem_beats_the_stated_name(tmp_path):
    for name in ("a.jpg", "b.jpg", "c.jpg", "d.jpg", "d.png"):
        photo(tmp_path / name)
    write(tmp_path / "a.xml", xml("b.jpg"))
    write(tmp_path / "a (copy).xml", xml("a.jpg"))
    write(tmp_path / "b.xml", xml("a.jpg", ""))
    write(tmp_path / "d.xml", xml("d.png"))
    write(tmp_path / "renamed.xml", xml("C:\\old\\c.jpg"))
    assert read(tmp_path).boxes == {"a.jpg": [BOX], "b.jpg": [], "c.jpg": [BOX], "d.png": [BOX]}


def test_a_stale_name_does_not_take_a_labelled_photo(tmp_path):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "a.xml", xml())
    write(tmp_path / "gone.xml", xml("a.jpg"))
    with pytest.raises(UserError, match=r"missing.*gone\.xml"):
        read(tmp_path)


def test_a_missing_photo_does_not_take_its_namesake(tmp_path):
    photo(tmp_path / "images/monday/a.jpg")
    for day in ("monday", "tuesday"):
        write(tmp_path / f"annotations/{day}/a.xml", xml())
    with pytest.raises(UserError, match=r"missing.*tuesday/a\.xml"):
        read(tmp_path)


def test_two_folders_of_the_same_labels_count_once(tmp_path):
    photo(tmp_path / "images/a.jpg")
    for folder in ("annotations", "xmls"):
        write(tmp_path / folder / "a.xml", xml())
    assert read(tmp_path).boxes == {"images/a.jpg": [BOX]}


def test_attributes_parts_and_stated_size(tmp_path):
    photo(tmp_path / "a.jpg")
    part = "<part><name>face</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"
    own = "<attributes><attribute><name>glasses</name><value>True</value></attribute></attributes>"
    face = f"<object>{part}<name>face</name><pose>Left</pose><difficult>1</difficult>{BNDBOX}{own}</object>"
    write(tmp_path / "a.xml", xml(objects=face, size=(400, 320)))
    got = read(tmp_path)
    assert got.boxes == {"a.jpg": [[40, 20, 60, 60]]}
    assert got.attributes == {"difficult": [1], "pose": ["Left"], "glasses": [True]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_declared_encoding_may_be_wrong(tmp_path, encoding):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "a.xml", '\r\n<?xml version="1.0" encoding="utf-8"?>' + xml("Zoë.jpg"), encoding)
    assert read(tmp_path).boxes == {"a.jpg": [BOX]}


@pytest.mark.parametrize("entity", ['"face"', 'SYSTEM "name.txt"'])
def test_entities_are_off(tmp_path, entity):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "name.txt", "face")
    write(tmp_path / "a.xml", f"<!DOCTYPE annotation [<!ENTITY e {entity}>]>" + xml().replace(">face<", ">&e;<"))
    with pytest.raises(UserError, match=r"a\.xml declares XML entities"):
        read(tmp_path)


@pytest.mark.parametrize("text", ["", xml()[:-20], xml().replace("80", "x"), xml().replace("bndbox", "b"), "<svg/>"])
def test_a_malformed_file_is_named(tmp_path, text):
    for stem in "ab":
        photo(tmp_path / f"{stem}.jpg")
        write(tmp_path / f"{stem}.xml", text if stem == "b" else xml())
    with pytest.raises(UserError, match=r"b\.xml is not"):
        read(tmp_path)
