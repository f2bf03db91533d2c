import shutil

import pytest
from support import cli, own_dataset, photo, rows_of, texture, write

from mtcnn_data import build, build_faces

BOX = [60, 40, 130, 120]


def splits_by_photo(built):
    return rows_of(built).groupby(["source", "image"])["split"].agg(lambda splits: "/".join(sorted(set(splits))))


def table(folder, header, rows, seeds):
    """A table whose photos are equal where their seeds are."""
    for row, seed in zip(rows, seeds, strict=True):
        photo(folder / row.split(",")[0], texture(seed=seed))
    return write(folder / "labels.csv", "\n".join([header, *rows]))


def test_one_photo_through_two_sources_lies_in_one_split(tmp_path):
    own_dataset(tmp_path / "one", [[f"{n}.jpg", *BOX] for n in range(40)])
    own_dataset(tmp_path / "two", [[f"other-{n}.jpg", *BOX] for n in range(40)])
    rows = rows_of(build(["one", "two"], size=12, val_share=0.3))
    assert rows["image"].nunique() == 80 and rows["image_digest"].nunique() == 40
    assert rows.groupby("image_digest")["split"].nunique().max() == 1
    assert 6 <= rows.query("split == 'val'")["image_digest"].nunique() <= 18  # not doubled by the second name


def test_copies_in_stated_splits_are_kept_and_go_to_the_last(tmp_path, caplog):
    stated = {"a": "train", "b": "val", "c": "val", "d": "test", "e": "train", "f": "train"}
    rows = [f"{name}.jpg,60,40,130,120,{split}" for name, split in stated.items()]
    built = build(table(tmp_path / "set", "image,x1,y1,x2,y2,split", rows, [0, 0, 1, 1, 2, 2]), size=12)
    assert splits_by_photo(built).tolist() == ["val", "val", "test", "test", "train", "train"]
    assert "2 photos are moved" in caplog.text and "a.jpg, from train to val" in caplog.text


def test_a_copy_of_a_photo_that_another_source_trains_on_is_not_held_out(tmp_path):
    rows = [f"{n}.jpg,60,40,130,120,{'train' if n else 'val'}" for n in range(6)]
    table(tmp_path / "stated", "image,x1,y1,x2,y2,split", rows, range(6))
    own_dataset(tmp_path / "free", [[f"copy-{n}.jpg", *BOX] for n in range(7)])
    splits = splits_by_photo(build(["free", "stated"], size=12, val_share=1))
    assert splits["labels"].tolist() == ["val", *["train"] * 5, "val"]


def test_a_copy_takes_its_person_along(tmp_path):
    rows = ["a.jpg,Al,train", "b.jpg,Al,train", "c.jpg,Bo,test", "d.jpg,Cy,train", "e.jpg,Di,val"]
    rows = [f"{row},60,40,130,120" for row in rows]
    built = build(table(tmp_path / "set", "image,identity,split,x1,y1,x2,y2", rows, [0, 1, 1, 2, 3]), size=12)
    assert splits_by_photo(built).tolist() == ["test", "test", "test", "train", "val"]
    cli("data verify manifests/crops-12")


@pytest.mark.parametrize("names", [("Al", "Bo"), ("1", "2")])
def test_people_under_train_and_val_go_to_val_with_a_message(tmp_path, caplog, names):
    both, alone = names
    for seed, path in enumerate([f"train/{both}/a.jpg", f"val/{both}/b.jpg", f"train/{alone}/c.jpg"]):
        photo(tmp_path / "people" / path, texture(seed=seed))
    rows = rows_of(build_faces("people", size=16))
    assert sorted(zip(rows["identity"], rows["split"], strict=True)) == [(both, "val"), (both, "val"), (alone, "train")]
    assert "the same person" in caplog.text and "nothing in train" not in caplog.text
    shutil.rmtree(tmp_path / "people/train" / alone)
    build_faces("people", size=16, overwrite=True)
    assert "nothing in train" in caplog.text
    joined = build_faces("people", size=16, overwrite=True, splits={"val": "train"}, val_share=0)
    assert set(rows_of(joined)["split"]) == {"train"}


def test_people_who_share_a_photo_share_a_split(tmp_path):
    rows = ["group.jpg,Al,train,10,10,60,70", "group.jpg,Bo,train,100,10,150,70", "al.jpg,Al,train,10,10,60,70"]
    rows += ["bo.jpg,Bo,test,10,10,60,70", "cy.jpg,Cy,val,10,10,60,70"]
    built = build_faces(table(tmp_path / "set", "image,identity,split,x1,y1,x2,y2", rows, [0, 0, 1, 2, 3]), size=16)
    assert rows_of(built).groupby("identity")["split"].agg(set).to_dict() == {
        "Al": {"test"},
        "Bo": {"test"},
        "Cy": {"val"},
    }


def test_a_limit_takes_no_copy_of_a_test_photo_into_train(tmp_path):
    own_dataset(tmp_path / "one", [[f"{n}.jpg", *BOX] for n in range(20)])
    table(tmp_path / "two", "image,x1,y1,x2,y2,split", [f"t{n}.jpg,60,40,130,120,test" for n in range(20)], range(20))
    assert set(rows_of(build(["one", "two"], size=12, limit=5))["split"]) == {"test"}


def test_a_crop_build_keeps_stated_splits_that_share_a_person_and_says_so(tmp_path, caplog):
    rows = ["a.jpg,Al,train,60,40,130,120", "b.jpg,Al,val,60,40,130,120"]
    built = build(table(tmp_path / "set", "image,identity,split,x1,y1,x2,y2", rows, [0, 1]), size=12)
    assert splits_by_photo(built).tolist() == ["train", "val"] and "1 people in two splits, such as Al" in caplog.text
