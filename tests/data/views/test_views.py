import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import OFFSETS, cli, flip_byte, own_dataset, photo, rows_of, texture, write

from mtcnn_data import UserError, build, read_images


@pytest.mark.parametrize("name", ["crops-12", "faces-32"])
def test_every_view_takes_every_kind_of_dataset(out, tmp_path, name):
    manifest = out / "manifests" / name
    rows = pd.read_parquet(manifest)
    seen = json.loads(cli("data inspect --json", manifest).stdout)
    assert sum(c["rows"] for c in seen["counts"] if c["split"] == "val") == (rows["split"] == "val").sum()
    assert f"{len(rows):,}" in cli("data inspect", manifest).stdout
    assert f"{len(rows):,} rows checked" in cli("data verify", manifest).stdout
    cli("data preview --count 24", manifest)
    assert np.asarray(Image.open(f"{name}.preview.png")).std() > 30
    page = (tmp_path / cli("data report", manifest).stdout.strip()).read_text()
    assert "data:image/png" in page and "<svg" in page and not re.search(r"https?://|<script", page)
    cli("data export --split val", manifest)
    assert len(list(tmp_path.glob("export/*/*/*.jpg"))) == (rows["split"] == "val").sum()


@pytest.mark.parametrize(
    ("file", "at"),
    [("shards/crops-12/val-000000.tar", at) for at in (0, 600, 1600, 2047, -1)]
    + [("manifests/crops-12/val-000000.parquet", 99)],
)
def test_verify_finds_any_flipped_byte(out, tmp_path, file, at):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    flip_byte(tmp_path / file, at)
    assert cli("data verify manifests/crops-12", status=1).stdout.startswith(file)


def test_verify_finds_a_person_in_two_splits(tmp_path):
    for seed, name in enumerate("ab"):
        photo(tmp_path / f"set/{name}.jpg", texture(seed=seed))
    text = "image,x1,y1,x2,y2,identity,split\na.jpg,9,9,80,80,Kim,train\nb.jpg,9,9,80,80,Kim,val\n"
    build(write(tmp_path / "set/mine.csv", text), size=12)
    assert "in two splits, such as Kim of mine" in cli("data verify manifests/crops-12", status=1).stdout


def test_preview_filters_draws_and_spares_photos(crops, tmp_path):
    def green(kind):
        cli(f"data preview --out p.png --where kind={kind} --where iou<0.9", crops)
        return (np.abs(np.asarray(Image.open("p.png"), int) - (40, 230, 90)) < 50).all(axis=2)[:14].sum()

    assert green("negative") == 0 < green("positive")
    before = photo(tmp_path / "mine.png").read_bytes()
    assert "not drawn by this program" in cli("data preview --out mine.png", crops, status=1).stderr
    assert (tmp_path / "mine.png").read_bytes() == before
    assert "needs a value of type float" in cli("data preview --where iou>high", crops, status=1).stderr


def test_names_stay_text_in_the_report(tmp_path):
    name = "<img src=x onerror=alert(1)>.jpg"
    build(own_dataset(tmp_path / "set", [[name, 9, 9, 80, 80], [name, 0, 0, 2, 2]]), size=12)
    page = (tmp_path / cli("data report manifests/crops-12").stdout.strip()).read_text()
    assert "&lt;img src=x" in page and "<img src=x" not in page


def test_images_come_in_the_frames_order(out, crops):
    rows = pd.read_parquet(crops).sample(50, random_state=0)
    images = read_images(rows, out)
    assert (read_images(rows[::-1], out)[::-1] == images).all() and (read_images(rows.iloc[3], out) == images[3]).all()
    with pytest.raises(UserError, match="no record starts"):
        read_images(rows.assign(offset=7), out)


def test_export_layouts(demo, tmp_path):
    rows = rows_of(build(demo, size=24, workers=1)).query("split == 'train'")
    positives = rows.query("kind == 'positive'")
    cli("data export manifests/crops-24 --out a")
    listed = pd.read_csv("a/24/positive.txt", sep=" ", header=None)
    assert set(listed[1]) == {1} and np.allclose(listed.iloc[:, 2:], positives[OFFSETS], atol=1e-6)
    assert pd.read_csv("a/24/part_landmark.txt", sep=" ", header=None).shape == ((rows["kind"] == "part").sum(), 11)
    assert (
        np.abs(np.asarray(Image.open(f"a/24/positive/{listed[0][5]}"), int) - read_images(positives.iloc[5])).mean()
        < 1.5
    )
    assert "ever written over" in cli("data export manifests/crops-24 --out a", status=1).stderr

    cli("data export manifests/crops-24 --out b --layout lists")
    merged = [line.split() for line in (tmp_path / "b/24/train_24.txt").read_text().splitlines()]
    count = pd.Series([(row[1], len(row)) for row in merged]).value_counts()
    assert count["0", 2] == 3 * count["1", 6] == 3 * count["-1", 6] and count["-2", 12] == (rows["label"] == 3).sum()
    assert len({row[0] for row in merged}) == len(merged) and all((tmp_path / "b" / row[0]).exists() for row in merged)
    assert {path.name for path in tmp_path.glob("b/24/*.txt")} >= {
        "pos_24.txt",
        "part_24.txt",
        "neg_24.txt",
        "landmark_24_aug.txt",
    }


def test_the_demo_never_writes_over_other_data(tmp_path):
    photo(tmp_path / "data/celeba/img_celeba/000001.jpg")
    assert "already holds other files" in cli("data demo .", status=1).stderr
