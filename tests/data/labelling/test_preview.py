import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import cli, own_dataset, photo, skipped_of, texture, write

from mtcnn_data import build
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.labelling.preview import preview_labels
from mtcnn_data.labelling.sheet import LEFT_OUT_COLOURS
from mtcnn_data.sources.folder import Folder


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


def green_and_white(path):
    red, green, blue = np.asarray(Image.open(path), int)[:370].transpose(2, 0, 1)
    return extent((green > red + 80) & (green > blue + 60)), extent(np.minimum(red, blue) > 240)


def test_it_leaves_out_what_a_build_leaves_out(tmp_path):
    photo(tmp_path / "in/a.jpg")
    rows = ["10,10,60,60,face,0,0"] * 3 + ["70,10,75,15,face,0,0", "80,10,80,40,face,0,0", "195,10,260,60,face,0,0"]
    rows += ["10,70,60,120,face,1,0", "70,70,120,120,face,0,1", "130,70,180,120,hand,0,0"]
    write(tmp_path / "in/l.csv", "image,x1,y1,x2,y2,class,iscrowd,invalid\n" + "".join(f"a.jpg,{r}\n" for r in rows))
    drawn = preview_labels(["in"])
    reasons = Counter(
        skipped_of(build("in", size=12, workers=1)).reason.replace("class not used", "class not used (hand)")
    )
    assert drawn.used == 3 and len(drawn.left_out) == 6 and drawn.left_out == reasons
    photo_part = np.asarray(Image.open("l.preview.png"))[:370]
    assert all((photo_part == colour).all(axis=2).sum() > 30 for colour in LEFT_OUT_COLOURS)


def test_a_box_is_drawn_on_its_face_in_a_turned_photo(tmp_path):
    upright = np.zeros((300, 200, 3), np.uint8)
    upright[40:100, 120:170] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(tmp_path / "in/a.jpg", Image.fromarray(np.rot90(upright)), exif=exif, quality=100)
    own_dataset(tmp_path / "in", [["a.jpg", 120, 40, 170, 100]])
    result = cli("data preview in")
    assert result.stdout == "labels.preview.png\n" and "read as a table, from labels.csv" in result.stderr
    box, face = green_and_white("labels.preview.png")
    assert np.abs(box - face).max() <= 3


def test_it_prefers_flawed_photos_and_reads_few_others(tmp_path, monkeypatch):
    pixels = np.zeros((60, 80, 3), np.uint8)
    pixels[15:45, 30:50] = 255
    data = photo(tmp_path / "one.png", Image.fromarray(pixels)).read_bytes()
    for n in range(400):
        write(tmp_path / f"in/labels/{n:03}.txt", "0 .5 .5 .25 .5\n" + "0 .1 .1 .005 .005\n" * (n == 202))
        write(tmp_path / f"in/images/{n:03}.png", "").write_bytes(data)
    read, fetch = set(), LazyImage.fetch
    monkeypatch.setattr(LazyImage, "fetch", staticmethod(lambda location: read.add(location) or fetch(location)))
    drawn = preview_labels(["in"], "p.png", count=1)
    assert drawn.left_out == {"face too small": 1} and len(read) <= 101
    box, face = green_and_white("p.png")
    assert np.abs(box - face).max() <= 6


def test_it_draws_what_a_build_refuses(tmp_path):
    own_dataset(tmp_path / "in", [[f"{n}.jpg", 400, 400, 500, 500] for n in range(3)])
    told = cli("data preview in").stderr
    assert "A build would refuse this" in told and "3 face outside the photo" in told
    photo(tmp_path / "coco/a.jpg", texture(100, 100))
    images = [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}]
    write(tmp_path / "coco/a.json", json.dumps({"images": images, "annotations": [{"image_id": 1, "bbox": [9] * 4}]}))
    told = cli("data preview coco").stderr
    assert "--sizes stretch" in told and "1 photo of another shape" in told


def test_it_spares_photos_and_does_not_become_one(tmp_path):
    own_dataset(tmp_path, [["a.png", 10, 10, 60, 60]])
    before = Path("a.png").read_bytes()
    assert "not drawn by this program" in cli("data preview . --out a.png", status=1).stderr
    cli("data preview ."), cli("data preview .")
    assert Path("a.png").read_bytes() == before and [file.name for file in Folder(str(tmp_path)).photos()] == ["a.png"]


def test_a_folder_with_labels_and_manifests_is_a_source(tmp_path):
    own_dataset(tmp_path, [["a.jpg", 10, 10, 60, 60]])
    build(".", size=12, workers=1)
    assert cli("data preview .").stdout == "labels.preview.png\n"
    assert cli("data preview manifests/crops-12.json").stdout == "crops-12.preview.png\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("{out}", "Name one of:"),
        ("{out}/manifests", "Name one of:"),
        ("{out}/crops-12", "Name one of:"),
        ("{out}/manifests/crop", "Name one of:"),
        ("{out}/manifests/crops-12 --classes face", "drawn alone"),
        ("lables.csv", "lables.csv does not exist"),
        ("{demo} --where kind=part", "rows of a MANIFEST"),
        ("{demo} --count 500", "at most 200"),
    ],
)
def test_slips_get_a_message(out, demo, words, message):
    assert message in cli(f"data preview {words.format(out=out, demo=demo)}", status=1).stderr
