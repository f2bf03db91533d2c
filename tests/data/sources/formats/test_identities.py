from datasets_on_disk import blank, only, splits
from support import write

from mtcnn_data.sources.source import read_sources


def test_class_lists_from_another_machine(tmp_path):
    blank(tmp_path / "datasets/007/a b.jpg")
    write(tmp_path / "cls_train.txt", "0;E:\\faces\\datasets\\007\\a b.jpg\n")
    (source,) = read_sources(tmp_path, "people")
    assert (source.photos().image[0], source.photos().identity[0]) == ("datasets/007/a b.jpg", "0")


def test_one_persons_subfolder_does_not_hide_the_others(tmp_path):
    for name in ("Al/1", "Bo/1", "Cy/1", "Di/1", "Ed/party/1"):
        blank(tmp_path / f"people/{name}.jpg")
    assert list(only("people", "people").column("identity")) == ["Al", "Bo", "Cy", "Di", "Ed"]


def test_people_under_split_folders_make_one_source(tmp_path):
    for name in ("train/Al/1", "train/Bo/1", "val/Al/2"):
        blank(tmp_path / f"people/{name}.jpg")
    assert splits("people", "people") == {"train/Al/1.jpg": "train", "train/Bo/1.jpg": "train", "val/Al/2.jpg": "val"}


def test_a_persons_name_is_no_split(tmp_path, caplog):
    for name in ("Val_Kilmer", "Dev", "Al"):
        blank(tmp_path / f"people/{name}/1.jpg")
    assert set(splits("people", "people").values()) == {"train"}
    assert "`Dev` is not taken" in caplog.text and "Kilmer" not in caplog.text
