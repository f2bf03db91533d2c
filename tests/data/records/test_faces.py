import numpy as np
import pandas as pd
from PIL import Image
from support import photo, rows_of, skipped_of, texture, tree, write

from mtcnn_data import build_faces, read_images


def test_faces_keep_people_and_pairs_whole(demo, faces, out):
    rows, pairs = pd.read_parquet(faces), pd.read_parquet(f"{faces}.pairs.parquet")
    assert rows.groupby(["source", "identity"])["split"].nunique().max() == 1
    assert rows.groupby("source")["aligned"].all().to_dict() == {"celeba": True, "lfw": False}
    people = rows.set_index("key")["identity"]
    assert (
        len(pairs) == 20 and ((people[pairs["a"]].to_numpy() == people[pairs["b"]].to_numpy()) == pairs["same"]).all()
    )
    build_faces(demo, size=32, out="again", workers=2)
    assert tree("again") == {name: digest for name, digest in tree(out).items() if "faces-32" in name}


def test_a_person_in_two_splits_goes_to_the_last_and_wild_labels_are_ignored(tmp_path):
    rows = ["Al,train,1e300", "Al,test,90", "7,train,90", "7,val,90", ",train,90", ",test,90"]
    for at in range(len(rows)):
        photo(tmp_path / f"{at}.jpg", texture(seed=at))
    text = "".join(f"{at}.jpg,10,10,90,{row}\n" for at, row in enumerate(rows))
    built = build_faces(write(tmp_path / "mine.csv", f"image,x1,y1,x2,identity,split,y2\n{text}"), size=16)
    assert rows_of(built).sort_values("image")["split"].tolist() == ["test", "test", "val", "val", "train", "test"]


def test_real_contest_bars_are_trimmed(real):
    from mtcnn_data.images.align import trim
    from mtcnn_data.images.picture import LazyImage

    for index in range(20):
        a, b = (trim(LazyImage((real / f"contest/data/{index}/{name}.jpg").read_bytes())) for name in "ab")
        assert 0.5 < a.width / a.height < 0.95 and 0.5 < b.width / b.height < 0.95
    rows = rows_of(build_faces(real / "contest", size=32))
    assert rows.groupby(rows["image"].str.rpartition("/")[0])["split"].nunique().max() == 1


def test_each_labelled_face_of_a_group_photo_is_stored_with_its_person(tmp_path):
    canvas = Image.new("RGB", (200, 100), "white")
    canvas.paste("red", (10, 10, 70, 70))
    canvas.paste("blue", (120, 20, 180, 80))
    photo(tmp_path / "group.png", canvas)
    photo(tmp_path / "nobody.png")
    rows = "group.png,10,10,70,70,Al\ngroup.png,120,20,180,80,Bo\n"
    rows += "group.png,5,5,5,5,Cy\ngroup.png,900,9,950,60,Di\nnobody.png\n"
    built = build_faces(write(tmp_path / "mine.csv", f"image,x1,y1,x2,y2,identity\n{rows}"), size=16)
    stored = rows_of(built).sort_values("face")
    assert (stored["face"].tolist(), stored["identity"].tolist()) == ([0, 1], ["Al", "Bo"])
    assert np.allclose(read_images(stored)[:, 8, 8], [[255, 0, 0], [0, 0, 255]], atol=6)
    assert sorted(skipped_of(built)["reason"]) == ["empty box", "face outside the photo", "no face labelled"]


def test_a_photo_whose_only_box_is_no_face_is_left_out(tmp_path):
    for seed, name in enumerate("abc"):
        photo(tmp_path / f"{name}.jpg", texture(seed=seed))
    rows = "a.jpg,10,10,70,70,Al,face,0\nb.jpg,10,10,70,70,Bo,hand,0\nc.jpg,10,10,70,70,Cy,face,1\n"
    built = build_faces(write(tmp_path / "mine.csv", f"image,x1,y1,x2,y2,identity,class,invalid\n{rows}"), size=16)
    assert rows_of(built)["identity"].tolist() == ["Al"]
    assert built[0].description.skipped == {"class not used": 1, "marked invalid": 1}
