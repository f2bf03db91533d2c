import pytest
from datasets_on_disk import TABLE, coco, only, splits, table
from support import own_dataset, write

from mtcnn_data import UserError
from mtcnn_data.sources.source import read_sources


@pytest.mark.parametrize("given", [["set"], ["set/train", "set/test/labels.csv"], ["set/train", "set/test"]])
def test_a_folder_named_test_is_never_trained_on(tmp_path, given):
    for split in ("train", "test"):
        own_dataset(tmp_path / "set" / split, [["a.jpg", 1, 2, 30, 40]])
    (source,) = read_sources(given, "boxes")
    assert (source.name, dict(zip(source.column("image"), source.split, strict=True))) == (
        "set",
        {"train/a.jpg": 0, "test/a.jpg": 2},
    )


@pytest.fixture
def mine(tmp_path):
    names = ["images/a.jpg", "images/b.jpg"]
    return table(tmp_path / "set/labels.csv", *names, photos=names).parent


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test.txt", "./images/b.jpg\n"),
        ("test.txt", "C:\\old\\b.jpg 7\n"),
        ("ImageSets/Main/test.txt", "b\n"),
        ("holdout.csv", "file_name,note\nb.jpg,dark\n"),
        ("splits.csv", "image,split\na.jpg,train\nb.jpg,test\n"),
        ("meta.csv", "image,mode,fold\na.jpg,bus,train\nb.jpg,train,test\n"),
        ("partition.csv", "image,partition\na.jpg,0\nb.jpg,2\n"),
        ("test.lst", "b.jpg\n"),
        ("test_files", "b.jpg\n"),
        ("splits.json", '{"train": ["a.jpg"], "test": ["b.jpg"]}'),
    ],
)
def test_lists_of_photos(mine, caplog, name, text):
    write(mine / name, text)
    assert splits(mine) == {"images/a.jpg": "train", "images/b.jpg": "test"}
    assert not caplog.text


def test_a_photo_in_two_lists_goes_to_the_later_split(mine, caplog):
    write(mine / "train.txt", "a.jpg\nb.jpg\n")
    write(mine / "val.txt", "b.jpg\n")
    assert splits(mine) == {"images/a.jpg": "train", "images/b.jpg": "val"}
    assert "1 photos are listed in two splits" in caplog.text


@pytest.mark.parametrize(
    ("file", "photo", "split"),
    [
        ("holdout.csv", "c.jpg", "test"),
        ("faces_val.csv", "c.jpg", "val"),
        ("more.csv", "test_set/c.jpg", "test"),
        ("test_set/labels.csv", "c.jpg", "test"),
        ("contest.csv", "latest/c.jpg", "train"),
    ],
)
def test_certain_names(mine, caplog, file, photo, split):
    table(mine / file, photo, photos=[photo])
    by_name = {image.rpartition("/")[2]: split for image, split in splits(mine).items()}
    assert by_name == {"a.jpg": "train", "b.jpg": "train", "c.jpg": split} and not caplog.text


@pytest.mark.parametrize(
    ("path", "name", "guess"),
    [
        ("set/driving_test.csv", "driving_test", "test"),
        ("driving_test/labels.csv", "driving_test", "train"),
        ("holdout/part/labels.csv", "holdout", "train"),
    ],
)
def test_a_doubtful_name_is_named_and_the_user_decides(tmp_path, caplog, path, name, guess):
    file = table(tmp_path / path, "a.jpg", photos=["a.jpg"])
    assert splits(file) == {"a.jpg": guess} and f"--as-split '{name}=" in caplog.text
    assert splits(file, splits={name: "val"}) == {"a.jpg": "val"}


def test_an_unknown_word_for_a_split_is_refused(tmp_path):
    path = table(tmp_path / "a.csv", "a.jpg,1,2,30,40,B", header=f"{TABLE},split", photos=["a.jpg"])
    with pytest.raises(UserError, match="--as-split 'B=val'"):
        splits(path)
    assert splits(path, splits={"B": "test"}) == {"a.jpg": "test"}


def test_a_row_beats_a_list_and_a_list_beats_a_name(tmp_path):
    rows = ["a.jpg,1,2,30,40,val", "b.jpg,1,2,30,40,", "c.jpg,1,2,30,40,"]
    table(tmp_path / "set/test.csv", *rows, header=f"{TABLE},split", photos=["a.jpg", "b.jpg", "c.jpg"])
    write(tmp_path / "set/train.txt", "a.jpg\nb.jpg\n")
    assert splits("set") == {"a.jpg": "val", "b.jpg": "train", "c.jpg": "test"}


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("Split Set", "train test val", "train test val"),
        ("anything", "Training PublicTest n/a", "train test train"),
        ("partition", "0 2.0 1", "train test val"),
        ("mode", "train bus car", "train train train"),
        ("status", "valid valid valid", "train train train"),
    ],
)
def test_a_column_is_the_split_by_its_values(tmp_path, column, values, expected):
    photos = ["a.jpg", "b.jpg", "c.jpg"]
    rows = [f"{name},1,2,30,40,{value}" for name, value in zip(photos, values.split(), strict=True)]
    path = table(tmp_path / "mine.csv", *rows, header=f"{TABLE},{column}", photos=photos)
    assert list(splits(path).values()) == expected.split()
    assert (column in only(path).faces.attributes) == ("test" not in expected)


@pytest.mark.parametrize(("note", "image"), [({"attributes": {"split": "test"}}, {}), ({}, {"fold": "test"})])
def test_an_attribute_of_cocos_boxes_or_images_is_the_split(mine, note, image):
    assert splits(coco(mine / "c.json", note, name="images/a.jpg", **image)) == {"images/a.jpg": "test"}


def test_a_list_that_cannot_be_read_is_named_but_a_named_files_neighbour_is_not(mine, caplog):
    write(mine / "val.lst", "0\t1\tb.jpg\n")
    table(mine / "more.csv", "images/b.jpg")
    only(mine / "labels.csv")
    assert "val.lst: not labels" in caplog.text and "more.csv" not in caplog.text
