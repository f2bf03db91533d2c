import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dotted import colours_at, dotted, label, table, white_box
from PIL import Image
from support import POINTS, cli, flip_byte, labels, photo, rows_of, skipped_of, texture, tree, write

from mtcnn_data import UserError, as_webdataset, build_photos, read_images
from mtcnn_data.records.photos.kind import Photos
from mtcnn_data.store.dataset import StoredDataset

CORNERS = ["x1", "y1", "x2", "y2"]
BOX = (40, 30, 120, 130)
COMPLETE = {"labels": "complete"}


def build(source, **options):
    return build_photos(source, **{"workers": 1, "val_share": 0} | options)


def records(built):
    """Each record's JPEG and JSON, by its photo's name."""
    found = [(sample["jpg"], json.loads(sample["json"])) for sample in as_webdataset(built[0].manifest, None)]
    return {fields["image"]: (jpeg, fields) for jpeg, fields in found}


def exif(orientation):
    (tags := Image.Exif())[0x0112] = orientation
    return tags


def test_labels_follow_the_pixels_through_scaling_and_exif(tmp_path):
    box = (610, 250, 950, 610)
    upright = dotted(1001, 651, box)
    turns = {1: None, 2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 6: "ROTATE_90", 7: "TRANSVERSE"}
    for orientation, turn in turns.items():
        stored = upright.transpose(Image.Transpose[turn]) if turn else upright
        photo(tmp_path / f"{orientation}.jpg", stored, exif=exif(orientation), quality=95)
    source = table(tmp_path, [label(f"{orientation}.jpg", box) for orientation in turns])
    for built, shape in zip(build(source, size=[120, 333, 1024]), [(78, 120), (217, 333), (651, 1001)], strict=True):
        rows = rows_of([built])
        assert rows[["height", "width", "image_height", "image_width"]].values.tolist() == [[*shape, 651, 1001]] * 5
        for pixels, (face,) in zip(read_images(rows), rows["faces"], strict=True):
            assert pixels.shape == (*shape, 3)
            assert np.allclose(white_box(pixels), [face[name] for name in CORNERS], atol=0.25)
            assert colours_at(pixels, np.reshape([face[name] for name in POINTS], (5, 2))) == [0, 1, 2, 3, 4]


def test_only_a_whole_plain_jpeg_that_fits_keeps_its_bytes(tmp_path):
    photo(tmp_path / "fits.jpg")
    photo(tmp_path / "grey.jpg", texture().convert("L"))
    photo(tmp_path / "large.jpg", texture(201, 160))
    photo(tmp_path / "cmyk.jpg", texture().convert("CMYK"))
    photo(tmp_path / "turned.jpg", exif=exif(3))
    photo(tmp_path / "other.png")
    for at in range(20):  # so that one bad photo is a small share
        photo(tmp_path / f"filler{at}.png", texture(130, 140, at))
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "fits.jpg").read_bytes()[:2000] + b"\xff\xd9")
    built = build(table(tmp_path, [label(path.name, BOX) for path in tmp_path.glob("*.*")]), size=200)
    stored = records(built)
    kept = {name for name, (jpeg, _) in stored.items() if jpeg == (tmp_path / name).read_bytes()}
    assert kept == {"fits.jpg", "grey.jpg"} and len(stored) == 26
    assert skipped_of(built)[["image", "reason"]].values.tolist() == [["cut.jpg", "unreadable photo"]]
    assert all(pixels.shape[2] == 3 for pixels in read_images(rows_of(built)))


def test_a_turn_that_the_labels_disregard_is_not_left_for_readers_to_apply(tmp_path):
    photo(tmp_path / "wider/WIDER_train/images/0--A/a.jpg", dotted(200, 160, BOX), exif=exif(6))
    write(tmp_path / "wider/wider_face_split/wider_face_train_bbx_gt.txt", "0--A/a.jpg\n1\n40 30 80 100 0 0 0 0 0 0\n")
    ((jpeg, fields),) = records(build(tmp_path / "wider")).values()
    stored = Image.open(io.BytesIO(jpeg))
    assert not stored.getexif() and np.allclose(white_box(np.asarray(stored)), fields["boxes"][0], atol=0.5)


@pytest.fixture
def mixed(tmp_path):
    rows = [
        label("group.jpg", BOX),
        label("group.jpg", (130, 10, 170, 60), marked=False),
        label("group.jpg", (130, 80, 170, 120), marked=False, ignore=1),
        label("group.jpg", (190, 150, 290, 250), marked=False),
        label("dog.jpg", BOX, marked=False, label="dog"),
        label("wild.jpg", BOX),
        label("wild.jpg", (0, 0, 1e30, 9), marked=False),
        *(label(f"one{at}.jpg", BOX) for at in range(20)),
        ["nobody.jpg"],
    ]
    for seed, name in enumerate(dict.fromkeys(row[0] for row in rows)):
        photo(tmp_path / "mine" / name, texture(seed=seed))
    return table(tmp_path / "mine", rows)


@pytest.mark.parametrize(
    ("role", "expected", "ignored"),
    [
        ("complete", ["complete", "complete", "complete", "partial"], [False, False, True, True]),
        ("partial", ["complete", "partial", "complete", "partial"], [False, False, True, True]),
        ("landmarks", [None, "landmarks", None, "landmarks"], [False, True, True, True]),
    ],
)
def test_each_photo_has_a_role_and_unusable_boxes_are_kept_to_be_ignored(mixed, role, expected, ignored):
    built = build(mixed, roles={"labels": role})
    rows = rows_of(built).set_index("image")
    assert [rows["role"].get(f"{name}.jpg") for name in ("dog", "group", "nobody", "wild")] == expected
    assert [face["ignore"] for face in rows.loc["group.jpg", "faces"]] == ignored
    assert rows.loc["group.jpg", "face_count"] == ignored.count(False)
    assert sorted(skipped_of(built).query("image == 'group.jpg'")["face"]) == np.flatnonzero(ignored).tolist()


def test_any_one_record_shows_the_types_of_all(mixed):
    stored = records(build(mixed))
    (kind,) = {pa.array([fields]).type for _, fields in stored.values()}
    assert kind["boxes"].type == kind["landmarks"].type == pa.list_(pa.list_(pa.float64()))
    nobody, group = stored["nobody.jpg"][1], stored["group.jpg"][1]
    assert (nobody["boxes"], nobody["ignore"]) == ([[0, 0, 0, 0]], [True])
    assert group["has_landmarks"] == [True, False, False, False] and group["landmarks"][1] == [0] * 10


def test_a_users_column_has_the_value_that_a_photos_faces_share(tmp_path):
    for seed, name in enumerate("abc"):
        photo(tmp_path / f"{name}.jpg", texture(seed=seed))
    rows = "a.jpg,9,9,50,50,old,30\na.jpg,60,9,99,50,old,40\nb.jpg,9,9,50,50,new,50\nc.jpg,,,,,mid,\n"
    stored = rows_of(build(write(tmp_path / "mine.csv", f"image,x1,y1,x2,y2,camera,age\n{rows}"))).sort_values("image")
    assert stored["camera"].tolist() == ["old", "new", "mid"] and stored["age"].fillna(0).tolist() == [0, 50, 0]


def test_a_frame_from_before_the_labels_changed_is_refused(tmp_path):
    photo(tmp_path / "a.jpg")
    stale = rows_of(build(table(tmp_path, [label("a.jpg", BOX)])))
    build(table(tmp_path, [label("a.jpg", (41, 30, 120, 130))]), overwrite=True)
    with pytest.raises(UserError, match="rebuilt"):
        read_images(stale)


def test_the_bytes_depend_on_no_other_size_and_damage_is_repaired(mixed):
    assert "train MODEL" not in cli("data build-photos --size 100 --workers 1", mixed).stdout
    build_photos(mixed, size=[64, 100], out="both", workers=1)
    whole = tree("shards/photos-100")
    assert whole == tree("both/shards/photos-100")
    flip_byte(Path("shards/photos-100/train-000000.tar"), 900)
    assert "checksum" in cli("data verify manifests/photos-100", status=1).stdout
    assert build_photos(mixed, size=100, workers=1)[0].status == "mended" and tree("shards/photos-100") == whole
    assert "24 rows checked" in cli("data verify manifests/photos-100").stdout


def test_verify_compares_the_records_with_their_rows(mixed):
    dataset = StoredDataset.open(build(mixed)[0].manifest)
    rows = dataset.table()
    data = memoryview(Path(dataset.paths.tar("train-000000")).read_bytes())
    moved = rows.set_column(rows.schema.get_field_index("faces"), "faces", rows["faces"][::-1])
    assert Photos.agrees_with_manifest(data, rows, 1024) and not Photos.agrees_with_manifest(data, moved, 1024)
    assert Photos.count_unsound(moved, {"size": 1024}) > 0 and Photos.count_unsound(rows, {"size": 199}) == 24


def test_the_views_take_whole_photos(mixed):
    manifest = build(mixed, roles=COMPLETE)[0].manifest
    assert "24 photos of 1024 px" in cli("data inspect", manifest).stdout
    cli("data preview --where image=group.jpg --out sheet.png", manifest)
    sheet = np.asarray(Image.open("sheet.png"), int)[14:, 14:]
    scale = Photos.preview_side / 200
    for x, y, colour in (40, 80, (40, 230, 90)), (150, 60, (40, 230, 90)), (150, 120, (255, 150, 0)):
        near = sheet[int(y * scale) - 1 :, int(x * scale) - 1 :][:3, :3]
        assert np.abs(near - colour).max(axis=2).min() < 60
    cli("data report", manifest)
    assert "Face width" in Path("photos-1024.report.html").read_text()

    cli("data export", manifest)
    exported = pd.read_csv("export/1024/labels.csv")
    assert exported["image"].nunique() == 24 and exported["ignore"].sum() == 4
    assert sorted(map(len, labels("export/1024").values())) == [0, *[1] * 21, 2, 4]


def test_photos_without_any_face_can_be_built_and_shown(tmp_path, mixed):
    shutil.copy(mixed.parent / "nobody.jpg", tmp_path)
    manifest = build(table(tmp_path, [["nobody.jpg"]]))[0].manifest
    assert len(pd.read_parquet(manifest)["faces"][0]) == 0
    for command in ("verify", "preview", "report", "export"):
        cli(f"data {command}", manifest)
