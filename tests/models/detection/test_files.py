import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import POINTS, cli, labels, photo, rows_of, tree

from mtcnn_data import build


@pytest.fixture
def photos(stranger, tmp_path):
    for seed, name in enumerate(["=a.jpg", "in/b.jpg", "in/more/B.jpg"]):
        photo(tmp_path / name, Image.fromarray(stranger(seed).pixels))
    return "=a.jpg in"


def test_each_row_holds_the_face_of_its_own_photo(photos, trained, detector):
    printed = pd.DataFrame(map(json.loads, cli(f"models detect {photos} --weights {trained}").stdout.splitlines()))
    assert list(printed) == ["image", "x1", "y1", "x2", "y2", "score", *POINTS]
    assert printed["image"].tolist() == ["=a.jpg", "in/b.jpg", "in/more/B.jpg"]
    for name, *values in printed.to_numpy():
        (face,) = detector(name)
        assert np.allclose(values, [*face.box, face.score, *face.landmarks.ravel()], atol=0.01)


@pytest.mark.parametrize("table", ["out/t.parquet", "out/t.jsonl", "out/t.csv"])
def test_build_reads_each_kind_of_table(photos, trained, detector, tmp_path, table):
    line = f"models detect {photos} --weights {trained} --out {table}"
    cli(line)
    found = labels(tmp_path / table)
    assert len(found) == 3
    assert all(np.allclose(boxes, detector(f"out/{name}").boxes, atol=0.01) for name, boxes in found.items())
    assert rows_of(build(table, size=12, workers=1))["kind"].nunique() == 4
    assert "\n=" not in (tmp_path / table).read_text("latin-1")
    assert "exists" in cli(line, status=1).stderr


def test_drawing_writes_over_nothing(photos, trained):
    line, before = f"models detect {photos} --weights {trained} --draw", tree("in")
    cli(line, "drawn")
    assert sorted(tree("drawn")) == ["=a.jpg", "B-2.jpg", "b.jpg"]
    assert "not empty" in cli(line, "in", status=1).stderr
    assert "is a file" in cli(line, "in/b.jpg", status=1).stderr
    assert tree("in") == before


def test_absent_landmarks_are_null_and_not_drawn(without_landmarks, trained, detector, photos, tmp_path):
    line = f"models detect in/b.jpg --weights {without_landmarks}"
    row = json.loads(cli(f"{line} --draw bare").stdout)
    assert row["score"] > 0.6 and [row[name] for name in POINTS] == [None] * 10
    cli(f"{line} --out t.csv")
    assert (tmp_path / "t.csv").read_text().endswith(f"{row['score']}{',' * 10}\n")
    cli(f"{line} --out t.parquet")
    assert pq.read_table("t.parquet")["nose_x"].to_pylist() == [None]
    cli(f"models detect in/b.jpg --weights {trained} --draw marked")
    x, y = detector("in/b.jpg").landmarks[0, 1].astype(int)
    plain, bare, marked = (np.asarray(Image.open(f"{name}/b.jpg"), int)[y, x] for name in ("in", "bare", "marked"))
    assert np.abs(bare - plain).max() < 25 < np.abs(marked - plain).max()
