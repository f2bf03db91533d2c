from pathlib import Path

import pandas as pd
import pytest
from support import cli, labels, photo, texture, write

from mtcnn_data.sources.formats.table import DETECTION_COLUMNS


def detections(found, others, table="faces.csv"):
    """A table as `detect` writes it, with a face in each of `found`."""
    for name in (*found, *others):
        photo(Path(name), texture(64, 64))
    rows = pd.DataFrame([[name, 10, 10, 50, 50, 0.9, *[None] * 10] for name in found], columns=DETECTION_COLUMNS)
    Path(table).parent.mkdir(exist_ok=True)
    if table.endswith(".jsonl"):
        write(Path(table), rows.to_json(orient="records", lines=True) if found else "")
    else:
        (rows.to_csv if table.endswith(".csv") else rows.to_parquet)(table, index=False)


def without_faces(folder="o"):
    return {image.removeprefix("images/") for image, boxes in labels(folder).items() if not boxes}


@pytest.mark.parametrize("table", ["faces.csv", "faces.jsonl", "runs/faces.parquet"])
def test_photos_without_detections_are_added(table):
    detections(["photos/a.jpg"], ["photos/b.jpg", "photos/test/c.jpg", "private/d.jpg", "e.jpg"], table)
    assert "without labels, from photos: 2" in cli(f"data labels {table} --format coco --out o").stdout
    assert without_faces() == {"train/b.jpg", "test/c.jpg"}


def test_a_whole_subfolder_without_faces_is_added():
    detections(["photos/day/a.jpg"], ["photos/night/b.jpg", "private/c.jpg"])
    cli("data labels faces.csv --format yolo --out o")
    assert without_faces() == {"train/b.jpg"}
    cli("data labels faces.csv --format yolo --out day --photos photos/day")
    assert not without_faces("day")


@pytest.mark.parametrize(("found", "wider"), [(["data/new/a.jpg"], "data"), (["data/new/a.jpg", "more/c.jpg"], ".")])
def test_a_large_folder_beside_them_is_named_but_not_added(found, wider):
    detections(found, ["data/new/b.jpg", *(f"data/old/{n}.jpg" for n in range(25))])
    assert "holds many more photos" in cli("data labels faces.csv --format csv --out o").stderr
    assert without_faces() == {"train/b.jpg"}
    cli(f"data labels faces.csv --format csv --out all --photos {wider}")
    assert len(without_faces("all")) == 26


def test_our_own_output_and_linked_photos_are_not_added():
    detections(["a.jpg"], ["b.jpg"])
    Path("alias").symlink_to(".")
    cli("data preview faces.csv")
    cli("data preview faces.csv --out sheet.png")
    cli("data labels faces.csv --format coco --out first")
    cli("data labels faces.csv --format coco --out o --photos . --photos alias")
    assert without_faces() == {"train/b.jpg"}


@pytest.mark.parametrize(("table", "format"), [("f.csv", "coco"), ("f.jsonl", "yolo"), ("f.parquet", "csv")])
def test_an_empty_table_needs_the_folder(table, format):
    detections([], ["photos/a.jpg"], table)
    assert "--photos DIR" in cli(f"data labels {table} --format {format} --out o", status=1).stderr
    cli(f"data labels {table} --format {format} --out o --photos photos")
    assert without_faces() == {"train/a.jpg"}


def test_other_tables_get_no_photos_added(tmp_path):
    detections([], ["a.jpg", "b.jpg"])
    write(tmp_path / "mine.csv", "image,x1,y1,x2,y2\na.jpg,10,10,50,50\n")
    cli("data labels mine.csv --format coco --out o")
    assert not without_faces()
