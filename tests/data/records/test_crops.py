import io
import json
import tarfile

import duckdb
import numpy as np
import pandas as pd
import pytest
import webdataset
from PIL import Image, ImageDraw
from support import OFFSETS, POINTS, WINDOW, iou, own_dataset, photo, rows_of, skipped_of, texture, write
from truth import annotations, check_labels

from mtcnn_data import UserError, build, read_images

FACE = [60, 40, 130, 120]


def test_every_demo_label_follows_from_the_annotations(demo):
    rows = rows_of(build(demo, size=12, workers=1))
    check_labels(rows, annotations(demo))
    assert rows.groupby("source")["kind"].nunique().to_dict() == {"celeba": 4, "facepoint": 1}
    assert rows["angle"].min() < -1 and rows["angle"].max() > 1 and rows["angle"].abs().max() <= 5


def test_every_real_label_follows_from_the_annotations(real):
    rows = rows_of(build(real, size=12, workers=1))
    check_labels(rows, annotations(real))
    assert set(rows.query("source == 'celeba'")["kind"]) == {"landmark"}  # WIDER has taken over the boxes
    assert set(rows.query("image.str.startswith('WIDER_val')")["split"]) == {"test"}


def test_every_landmark_sits_on_its_dot(tmp_path):
    dots = [(75, 60), (115, 62), (95, 82), (80, 102), (112, 104)]
    colours = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255)])
    image = Image.new("RGB", (200, 160))
    for (x, y), colour in zip(dots, colours, strict=True):
        ImageDraw.Draw(image).rectangle((x - 4, y - 4, x + 3, y + 3), tuple(colour))
    photo(tmp_path / "set/a.png", image)
    built = build(
        own_dataset(tmp_path / "set", [["a.png", *FACE, *np.ravel(dots)]]), size=48, landmarks=60, rotation=40
    )
    rows = rows_of(built).dropna(subset=POINTS)
    assert rows["flipped"].any() and rows["angle"].min() < -20 and rows["angle"].max() > 20
    for crop, points, flipped in zip(
        read_images(rows), rows[POINTS].to_numpy().reshape(-1, 5, 2), rows["flipped"], strict=True
    ):
        x, y = (points * 48).astype(int).T
        assert np.abs(crop[y, x] - colours[[1, 0, 2, 4, 3] if flipped else slice(None)]).max() < 40


def test_exif_turns_own_photos_but_not_public_ones(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    for folder in ("own", "celeba/img_celeba"):
        photo(tmp_path / folder / "1.jpg", exif=exif)
    write(tmp_path / "celeba/list_bbox_celeba.txt", "1.jpg 60 40 70 80\n")
    assert set(rows_of(build(own_dataset(tmp_path / "own", [["1.jpg", *FACE]]), size=12))["image_width"]) == {160}
    assert set(rows_of(build(tmp_path / "celeba", size=24))["image_width"]) == {200}


def test_unusable_faces_are_listed_and_kept_clear_of(tmp_path):
    boxes = [
        FACE,
        [10, 10, 10, 50],
        [10, 10, 8, 50],
        [10, 10, 13, 50],
        [320, 828, 320, 828],
        [900, 9, 950, 60],
        [0, 0, "inf", 9],
    ]
    built = build(own_dataset(tmp_path / "set", [["a.jpg", *box] for box in boxes]), size=12)
    reasons = ["empty box", "empty box", "face too small", "empty box", "face outside the photo", "box out of range"]
    assert skipped_of(built).sort_values("face")["reason"].tolist() == reasons
    assert set(rows_of(built)["face"]) == {-1, 0} and sum(built[0].description.skipped.values()) == 6


def test_a_long_face_ends_and_its_shortfall_is_counted(tmp_path):
    built = build(own_dataset(tmp_path / "set", [["a.jpg", 60, 40, 100, 120]]), size=12, positives=5)
    assert built[0].description.shortfall == {"positive": 5} and "positive" not in set(rows_of(built)["kind"])


def test_a_photo_without_faces_gives_negatives(tmp_path):
    assert (
        rows_of(build(own_dataset(tmp_path / "set", [["a.jpg"]]), size=12, negatives=7))["kind"].tolist()
        == ["negative"] * 7
    )


def test_padding_does_not_reveal_the_class(tmp_path):
    photo(tmp_path / "set/a.png", Image.new("RGB", (200, 160), (90, 120, 150)))
    rows = rows_of(
        build(own_dataset(tmp_path / "set", [["a.png", -20, 30, 50, 100]]), size=12, positives=30, negatives=60)
    )
    assert set(rows.query("crop_x1 < 0")["kind"]) == {"negative", "positive", "part"}
    assert (read_images(rows) == [90, 120, 150]).all()
    assert np.allclose(
        rows.query("label == 1 and not flipped").eval("crop_x1 + dx1 * (crop_x2 - crop_x1)"), -20, atol=1e-3
    )


def test_a_crowd_shares_its_counts(tmp_path):
    rows = [["a.jpg", x, y, x + 15, y + 15] for x in range(0, 180, 20) for y in range(0, 140, 20)]
    assert (rows_of(build(own_dataset(tmp_path / "set", rows), size=12, crowd=10))["kind"] == "positive").sum() == 20


def test_bad_photos_are_listed_and_too_many_fail_the_build(tmp_path):
    folder = own_dataset(tmp_path / "set", [[f"{index}.jpg", *FACE] for index in range(110)])
    data = (folder / "0.jpg").read_bytes()
    (folder / "0.jpg").write_bytes(data[: len(data) // 2])
    (folder / "1.jpg").write_bytes(data[: len(data) // 2] + b"\xff\xd9")
    (folder / "2.jpg").write_bytes(b"")
    (folder / "3.jpg").unlink()
    at = data.index(b"\xff\xc0") + 5
    (folder / "4.jpg").write_bytes(data[:at] + b"\xc0\x00\xc0\x00" + data[at + 4 :])  # 49,152 px square
    built = build(folder, size=12, workers=1)
    skipped = skipped_of(built).set_index("image")
    assert sorted(skipped.index) == [f"{index}.jpg" for index in range(5)] and "limit" in skipped["detail"]["4.jpg"]
    assert rows_of(built)["image"].nunique() == 105
    (folder / "5.jpg").write_bytes(b"text")
    with pytest.raises(UserError, match="6 of 110 photos are missing or unreadable"):
        build(folder, size=24, workers=1)
    assert not (tmp_path / "manifests/crops-24.json").exists()


def test_stock_readers_agree_with_the_manifest(out, crops):
    rows = pd.read_parquet(crops)
    assert rows["key"].is_unique and duckdb.sql(f"select count(*) from '{crops}/*.parquet'").fetchall() == [
        (len(rows),)
    ]
    rows = rows.query("split == 'val'")
    paths = [str(out / shard) for shard in rows["shard"].unique()]
    samples = list(webdataset.WebDataset(paths, shardshuffle=False).decode("rgb8"))
    assert [sample["__key__"] for sample in samples] == rows["key"].tolist()
    assert (np.stack([sample["ppm"] for sample in samples]) == read_images(rows, out)).all()
    notes = pd.DataFrame([sample["json"] for sample in samples], index=rows.index)
    assert (np.float32((notes["box"] + notes["landmarks"]).tolist()) == rows[OFFSETS + POINTS].fillna(0)).all(axis=None)
    assert (notes[["label", "kind"]] == rows[["label", "kind"]]).all(axis=None)
    assert (notes[["has_box", "has_landmarks"]].to_numpy() == rows[["dx1", "nose_x"]].notna()).all(axis=None)
    with open(paths[0], "rb") as file:
        file.seek(rows["offset"].iloc[5])
        record = tarfile.open(fileobj=io.BytesIO(file.read(2048) + bytes(1024)))  # noqa: SIM115
    assert record.getnames() == [f"{rows['key'].iloc[5]}.{suffix}" for suffix in ("ppm", "json")]
    assert all(isinstance(value, float) for value in json.load(record.extractfile(record.getnames()[1]))["box"])


def coco(folder, *boxes):
    """One photo with boxes of (class, x, y, w, h, is a crowd)."""
    photo(folder / "a.jpg", texture(400, 300))
    notes = [{"image_id": 1, "category_id": name, "bbox": box, "iscrowd": crowd} for name, *box, crowd in boxes]
    categories = [{"id": name, "name": name} for name in {box[0] for box in boxes}]
    document = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": notes, "categories": categories}
    return write(folder / "labels.json", json.dumps(document))


def test_no_negative_lies_in_a_crowd(tmp_path):
    source = coco(tmp_path / "set", ("face", 10, 10, 40, 40, 0), ("face", 150, 0, 250, 300, 1))
    negatives = rows_of(build(source, size=12, negatives=200)).query("kind == 'negative'")
    inside = (negatives["crop_x2"].clip(upper=400) - negatives["crop_x1"].clip(lower=150)).clip(lower=0)
    inside *= negatives["crop_y2"].clip(upper=300) - negatives["crop_y1"].clip(lower=0)
    assert len(negatives) == 200 and (inside / (negatives["crop_x2"] - negatives["crop_x1"]) ** 2).max() < 0.3


def test_boxes_of_other_classes_give_no_crops_and_take_none_from_a_face(tmp_path):
    masked, covering = ("mask", 200, 100, 90, 90, 0), ("head", 18, 18, 84, 84, 0)
    source = coco(tmp_path / "set", covering, ("face", 20, 20, 80, 80, 0), masked)
    built = build(source, size=12, negatives=400, positives=20)
    rows = rows_of(built)
    assert set(rows["face"]) == {-1, 0} and (rows["kind"] == "positive").sum() == 20
    assert max(iou(window, [200, 100, 290, 190]) for window in rows.query("label == 0")[WINDOW].to_numpy()) < 0.3
    assert built[0].description.skipped == {"class not used": 2}
