import io
import os
import shutil
from glob import glob

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from onnx_nets import KERNEL, expected, tiny_onnx
from PIL import Image
from support import cli, photo, texture, tree, write
from webdataset import WebDataset

from mtcnn_data import UserError
from mtcnn_models import Comparer, Detector
from mtcnn_models.comparison import embeddings, locate
from mtcnn_models.comparison.embeddings import write_embeddings
from mtcnn_models.comparison.resumable import ResumableTable


def vectors_of(path):
    return np.stack(pd.read_parquet(path)["embedding"])


@pytest.fixture
def album(people, tmp_path, monkeypatch):
    """Three photos of one face each, which are embedded one at a time."""
    monkeypatch.setattr(embeddings, "groups", lambda pictures, _: ([picture] for picture in pictures))
    return [photo(tmp_path / f"album/{at}.png", Image.fromarray(people[at][50:200, 50:200])) for at in range(3)]


def test_each_face_of_each_photo_gets_a_row_and_an_unreadable_photo_is_named(comparer, people, tmp_path):
    two = np.hstack([person[40:210, 50:200] for person in people[:2]])
    photo(tmp_path / "album/two.png", Image.fromarray(two))
    photo(tmp_path / "album/none.png", texture(40, 40))
    write(tmp_path / "album/broken.jpg", "no photo")
    write(tmp_path / "album.json", "{}")
    result = cli("models embed album --out faces.parquet", status=1)
    assert "album/broken.jpg cannot be read" in result.stderr and "1 of 3" in result.stderr
    assert "No face was found in 1 photos" in result.stderr
    table, faces = pd.read_parquet("faces.parquet"), Detector("pyramid")(two)
    assert table["image"].tolist() == ["album/two.png"] * 2 and table["usable"].all()
    assert table[["x1", "y1", "x2", "y2", "score"]].to_numpy() == pytest.approx(np.c_[faces.boxes, faces.scores], 1e-4)
    left_to_right = vectors_of("faces.parquet")[table["x1"].argsort()]
    assert ((left_to_right @ comparer.embed(people[:2]).vectors.T > 0.9) == np.eye(2)).all()
    assert sorted(os.listdir()) == ["album", "album.json", "faces.parquet"]


def test_photos_without_a_face_give_an_empty_table(tmp_path):
    cli("models embed --out new/faces.parquet --weights", tiny_onnx(), photo(tmp_path / "a.jpg", texture(40, 40)))
    assert pd.read_parquet("new/faces.parquet").shape == (0, 8)


@pytest.mark.parametrize(("change", "embedded_again"), [("nothing", 1), ("a photo", 2), ("the weights", 3)])
def test_a_stopped_run_goes_on_and_redoes_only_what_has_changed(album, monkeypatch, change, embedded_again):
    rows, calls = embeddings._rows, []

    def stop_at_the_third(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return rows(*arguments)

    monkeypatch.setattr(embeddings, "_rows", stop_at_the_third)
    cli("models embed album --out faces.parquet --weights", tiny_onnx(), status=130)
    assert not os.path.exists("faces.parquet")
    if change == "a photo":
        shutil.copy(album[2], album[0])
    elif change == "the weights":
        tiny_onnx(kernel=-KERNEL)
    cli("models embed album --out faces.parquet --weights tiny.onnx")
    assert len(calls) == 3 + embedded_again
    cli("models embed album --out afresh.parquet --weights tiny.onnx")
    assert pd.read_parquet("faces.parquet")["image"].tolist() == [f"album/{at}.png" for at in range(3)]
    assert (vectors_of("faces.parquet") == vectors_of("afresh.parquet")).all()


def test_no_file_is_written_over_unasked(album, tmp_path, monkeypatch):
    mine = write(tmp_path / "mine.parquet", "mine")
    assert "--overwrite" in cli("models embed album --out mine.parquet", status=1).stderr
    assert "must end in .parquet" in cli("models embed album --overwrite --out album/0.png", status=1).stderr
    rows = embeddings._rows
    monkeypatch.setattr(embeddings, "_rows", lambda *given: write(tmp_path / "late.parquet", "mine") and rows(*given))
    cli("models embed album/0.png --out late.parquet --weights", tiny_onnx(), status=1)
    assert mine.read_text() == (tmp_path / "late.parquet").read_text() == "mine"
    cli("models embed album/0.png --out mine.parquet --overwrite --weights tiny.onnx")
    assert len(pd.read_parquet(mine)) == 1


def test_a_second_run_on_the_same_file_is_refused(tmp_path):
    first_run = ResumableTable("faces.parquet", False).writing(pa.schema([("key", pa.string())]))
    with first_run, pytest.raises(UserError, match="Another run"):
        write_embeddings([str(photo(tmp_path / "a.jpg"))], "faces.parquet", tiny_onnx())
    assert pd.read_parquet("faces.parquet").columns.tolist() == ["key"]


def test_a_dataset_s_aligned_faces_are_cut_anew_without_detection(comparer, people, tmp_path, monkeypatch):
    for at in range(3):
        photo(tmp_path / f"people/{at}/a.png", Image.fromarray(people[at]))
    photo(tmp_path / "people/3/a.png", texture(40, 40))
    cli("models align people --size 128 --workers 1")
    manifest = pd.read_parquet("manifests/faces-128")
    searched, search = [], locate.locate
    monkeypatch.setattr(locate, "locate", lambda net, pictures: searched.extend(pictures) or search(net, pictures))
    cli("models embed manifests/faces-128 --out faces.parquet")
    table = pd.read_parquet("faces.parquet")
    assert table["key"].tolist() == manifest["key"].tolist() and len(searched) == 1
    assert table["usable"].tolist() == manifest["aligned"].tolist()
    by_person = vectors_of("faces.parquet")[manifest["identity"].argsort()]
    assert ((by_person[:3] * comparer.embed(people[:3]).vectors).sum(axis=1) > 0.98).all()


def test_faces_that_are_stored_by_the_embedder_s_template_go_in_as_they_are(people, tmp_path):
    photo(tmp_path / "people/one/a.png", Image.fromarray(people[0]))
    cli("models align people --size 112 --template arcface --workers 1")
    cli("models embed manifests/faces-112 --out faces.parquet --weights", tiny_onnx())
    (jpeg,) = (sample["jpg"] for sample in WebDataset(glob("shards/faces-112/*.tar"), shardshuffle=False))
    stored = np.array(Image.open(io.BytesIO(jpeg)))
    assert vectors_of("faces.parquet") == pytest.approx(expected(stored[None]), abs=2e-3)
    assert vectors_of("faces.parquet")[0] @ Comparer("tiny.onnx").embed(people[0]).vectors[0] > 0.999


def test_a_dataset_is_named_alone_and_left_as_it_is(faces, crops, tmp_path):
    before = tree(faces.parent)
    for arguments, message in [
        ([faces, photo(tmp_path / "a.jpg"), "--out", "a.parquet"], "one manifest alone"),
        ([crops, "--out", "a.parquet"], "holds crops"),
        ([faces.with_name("gone"), "--out", "a.parquet"], "not a finished dataset"),
        ([faces, "--out", faces / "a.parquet"], "part of the dataset"),
        ([faces, "--overwrite", "--out", f"{faces}.skipped.parquet"], "part of the dataset"),
    ]:
        assert message in cli("models embed", *arguments, status=1).stderr
    assert tree(faces.parent) == before
