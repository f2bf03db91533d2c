from pathlib import Path

import pytest
from support import cli, labels, own_dataset, tree, write

from mtcnn_data.core.errors import UserError
from mtcnn_data.labelling.output import filling


@pytest.fixture
def source(tmp_path):
    return own_dataset(tmp_path / "in", [["a.jpg", 10, 10, 50, 50]])


@pytest.mark.parametrize(
    ("out", "message"), [("in", "is not empty"), ("in/a.jpg", "is a file"), ("memory://o", "local")]
)
def test_nothing_is_written_over(source, out, message):
    before = tree(source)
    assert message in cli("data labels in --format coco --out", out, status=1).stderr
    assert tree(source) == before


def test_output_inside_the_source_is_a_source_only_when_named(source):
    (source / "copy").mkdir()
    cli("data labels in --format coco --out in/copy")
    assert list(labels("in")) == ["a.jpg"] and list(labels("in/copy")) == ["images/train/a.jpg"]


def test_a_failed_run_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), filling(f"{tmp_path}/o", "images", 0) as folder:
        write(folder / "labels.csv", "image")
        assert [path.name[0] for path in Path("o").iterdir()] == ["."]
        raise KeyboardInterrupt
    assert not Path("o").exists()


def test_what_a_killed_run_left_is_cleared(source, tmp_path):
    with filling(f"{tmp_path}/first", "images", 0) as folder:
        leftover = folder.relative_to(tmp_path / "first")
    own_dataset(tmp_path / "o" / leftover, [["half.jpg", 10, 10, 50, 50]])
    assert "no dataset" in cli("data preview o", status=1).stderr
    cli("data labels in --format csv --out o")
    assert tree("o").keys() == {".mtcnn-data-output", "labels.csv", "images/train/a.jpg"}


def test_a_second_run_is_refused_and_spares_the_first(source, tmp_path):
    with filling(f"{tmp_path}/o", "images", 0) as folder:
        write(folder / "mine.txt", "first")
        assert "Another run" in cli("data labels in --format csv --out o", status=1).stderr
    assert Path("o/mine.txt").read_text() == "first"


def test_a_disk_without_room_is_refused(tmp_path):
    with pytest.raises(UserError, match="are free"), filling(f"{tmp_path}/o", "images", 1 << 60):
        pass


def test_the_photos_appear_last(source, monkeypatch):
    """Without its photos a dataset is refused, but without its data.yaml it could be misread."""
    moved, rename = [], Path.rename
    monkeypatch.setattr(Path, "rename", lambda path, target: moved.append(path.name) or rename(path, target))
    cli("data labels in --format yolo --out o")
    assert sorted(moved) == ["data.yaml", "images", "labels"] and moved[-1] == "images"
