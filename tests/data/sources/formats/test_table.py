import json

import pandas as pd
import pytest
from datasets_on_disk import BOX, TABLE, blank, only, table
from support import POINTS, labels, write

from mtcnn_data import UserError
from mtcnn_data.sources.source import read_sources


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_own_tables(tmp_path, suffix):
    blank(tmp_path / "a.jpg")
    row = {"File Name": "A.JPG", "x": 361, "y": 98, "W": 263, "H": 339, "identity": "Zoë"} | dict.fromkeys(POINTS)
    frame, path = pd.DataFrame([row]), tmp_path / f"mine.{suffix}"
    {"parquet": frame.to_parquet, "csv": frame.to_csv}.get(
        suffix, lambda p: frame.to_json(p, orient="records", lines=True)
    )(path)
    (source,) = read_sources(path, "boxes")
    assert (source.name, source.role, source.photos().identity[0]) == ("mine", "partial", "Zoë")
    assert labels(tmp_path) == {"a.jpg": BOX}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg;1;2;x;4", r"line 3: 'x' stands where a number should"),
        ("a.jpg;1;2;1,024;400", "line 3: '1,024' may be thousands or decimals"),
        ("a.jpg;1;2;3;4;5", "line 3: more cells"),
        ("a.jpg;1,5;2;1.024;400", "line 3: '1.024' may be thousands or decimals"),
        ("Total;1;2;30;40", "line 3: 'Total' is not a photo's name"),
        (";1;2;3;4", "line 3: the row names no photo"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    blank(tmp_path / "a.jpg")
    with pytest.raises(UserError, match=message):
        labels(write(tmp_path / "mine.csv", f"image;x1;y1;x2;y2\na.jpg;1;2;30;40\n{row}\n"))


def test_tabs_keep_names_with_spaces_and_stray_files_do_no_harm(tmp_path):
    blank(tmp_path / "a 1.jpg")
    write(tmp_path / "mine.tsv", "image\tx1\ty1\tx2\ty2\tidentity\na 1.jpg\t361\t98\t624\t437\tPerson\xa012\n")
    write(tmp_path / "empty.txt", "")
    write(tmp_path / "other.parquet", "?")
    assert labels(tmp_path) == {"a 1.jpg": BOX}
    assert read_sources(tmp_path, "boxes")[0].photos().identity[0] == "Person 12"


def test_retinanets_csv_has_no_header(tmp_path):
    path = table(tmp_path / "a.csv", "a.jpg,361,98,624,437,face", "b.jpg,,,,,", header="", photos=["a.jpg", "b.jpg"])
    assert labels(path) == {"a.jpg": BOX, "b.jpg": []}


RECT = {"x": 361, "y": 98, "width": 263, "height": 339}
GROUND_TRUTH = {
    "source-ref": "s3://bucket/job/a.jpg",
    "job": {"annotations": [{"class_id": 0, "left": 361, "top": 98, "width": 263, "height": 339}]},
    "job-metadata": {"class-map": {"0": "face"}},
}


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("output.manifest", GROUND_TRUTH),
        ("metadata.jsonl", {"file_name": "a.jpg", "objects": {"bbox": [[361, 98, 263, 339]], "category": [0]}}),
        ("nested.jsonl", {"image": "a.jpg", "faces": [{"box": RECT}]}),
        ("records.json", [{"image": "a.jpg", **RECT}]),
        ("ml.json", [{"image": "a.jpg", "annotations": [{"coordinates": RECT | {"x": 492.5, "y": 267.5}}]}]),
        ("via.json", {"a": {"filename": "a.jpg", "regions": [{"shape_attributes": {"name": "rect", **RECT}}]}}),
    ],
)
def test_nested_records(tmp_path, name, document):
    blank(tmp_path / "a.jpg")
    write(tmp_path / name, json.dumps(document))
    assert labels(tmp_path) == {"a.jpg": BOX}


def test_vias_csv(tmp_path):
    blank(tmp_path / "a.jpg")
    shape = json.dumps({"name": "rect", **RECT})
    rows = [["a.jpg", 9, shape, json.dumps({"type": kind})] for kind in ("face", "hat")]
    pd.DataFrame(rows, columns=["filename", "file_size", "region_shape_attributes", "region_attributes"]).to_csv(
        "via.csv", index=False
    )
    assert labels(tmp_path) == {"a.jpg": BOX}


def test_a_guard_against_formulas_is_dropped(tmp_path):
    path = table(tmp_path / "a.csv", "a.jpg,1,2,30,40,'=Al,'tis", header=f"{TABLE},identity,note", photos=["a.jpg"])
    source = only(path)
    assert (list(source.column("identity")), source.faces.attributes["note"].to_pylist()) == (["=Al"], ["'tis"])


@pytest.mark.parametrize(("text", "message"), [("", "is empty"), (TABLE, "list no photo")])
def test_a_table_without_rows_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        labels(write(tmp_path / "mine.csv", text))
