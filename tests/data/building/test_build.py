import json
import shutil
import sys

import pytest
from support import cli, own_dataset, photo, rows_of, run, tree, write

from mtcnn_data import CropLoader, UserError, build, build_faces
from mtcnn_data.io import storage
from mtcnn_data.sources import settled, sheet, spill


@pytest.fixture
def small(tmp_path):
    return own_dataset(tmp_path / "set", [[f"{index}.jpg", 60, 40, 130, 120] for index in range(30)])


def test_bytes_depend_on_neither_workers_nor_other_sizes_nor_place(demo, out, tmp_path):
    build(shutil.copytree(demo, tmp_path / "moved"), size=[48, 12], out="other", workers=16, negatives=80)
    assert {k: v for k, v in tree("other").items() if "crops-12" in k} == {
        k: v for k, v in tree(out).items() if "crops-12" in k
    }


def test_bytes_do_not_depend_on_what_the_parent_holds_at_once(demo, out, monkeypatch):
    for module, name in (
        (spill, "MEMORY_BYTES"),
        (spill, "CHUNK_ROWS"),
        (sheet, "BATCH_ROWS"),
        (settled, "BATCH_PHOTOS"),
    ):
        monkeypatch.setattr(module, name, 7)
    build(demo, size=12, negatives=80, out="again", workers=1)
    assert tree("again").items() <= tree(out).items()


def test_a_full_temporary_folder_is_named(demo, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1)
    monkeypatch.setattr("tempfile.tempdir", "absent")
    assert "TMPDIR" in cli("data build --size 12", demo, status=1).stderr


def test_the_seed_moves_windows_but_not_splits(demo):
    a, b = (rows_of(build(demo / "facepoint", size=12, seed=seed, name=f"s{seed}", workers=1)) for seed in (0, 1))
    assert a.groupby("image")["split"].agg(set).equals(b.groupby("image")["split"].agg(set))
    assert set(a["split"]) == {"train", "val", "test"} and sorted(a["crop_x1"]) != sorted(b["crop_x1"])


def test_a_crowded_photo_is_split_into_even_mixed_shards(tmp_path):
    faces = [["a.jpg", x, y, x + 12, y + 12] for x in range(0, 180, 14) for y in range(0, 140, 14)]
    rows = rows_of(build(own_dataset(tmp_path / "set", faces), size=12, positives=50, negatives=100, workers=1))
    sizes = rows.groupby("shard").size()
    assert len(sizes) == 3 and sizes.max() < 1.1 * sizes.min() and rows.head(200)["kind"].nunique() > 1
    assert (rows.query("kind == 'positive'").groupby("face").size() == 50).all()


def test_a_finished_build_is_left_alone(small, tmp_path):
    build(small, size=12)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert build(small, size=12)[0].status == "unchanged"
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_other_settings_or_labels_are_refused_by_name(small):
    build(small, size=12)
    with pytest.raises(UserError, match="negatives was 6, now 7"):
        build(small, size=12, negatives=7)
    write(small / "labels.csv", (small / "labels.csv").read_text().replace("130", "131", 1))
    with pytest.raises(UserError, match="annotations of labels have changed"):
        build(small, size=12)
    assert build(small, size=12, overwrite=True)[0].status == "built"


def test_a_limit_takes_the_same_photos_and_whole_people(small, demo):
    few, more = (rows_of(build(small, size=12, limit=n, name=f"n{n}", workers=1)) for n in (4, 9))
    assert few["image"].nunique() == 4 and set(few["image"]) < set(more["image"]) and more["image"].nunique() == 9
    (small / few["image"][0]).write_bytes(b"")
    with pytest.raises(UserError, match="1 of 4 photos"):
        build(small, size=12, limit=4, workers=1)
    (planned,) = build_faces(demo / "celeba", size=16, limit=20, dry_run=True)
    people = rows_of(build_faces(demo / "celeba", size=16, limit=20))["identity"].value_counts()
    assert planned.description.rows == people.sum() == 20 and len(people) <= 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build nowhere --size 12", "nowhere does not exist"),
        ("build set --size 12 24", "repeat --size"),
        ("build loose --size 12", "run `mtcnn-models detect`"),
        ("inspect crops-12", "Name one of: manifests/crops-12."),
        ("inspect manifests", "Name one of: manifests/crops-12."),
        ("inspect manifests/crops-48", "Name one of: manifests/crops-12."),
        ("preview manifests/crops-12 --where kind=pos", "The kinds are: negative, part, positive."),
    ],
)
def test_a_slip_is_named(small, tmp_path, line, message):
    photo(tmp_path / "loose/a.jpg")
    build(small, size=12, workers=1)
    assert message in cli(f"data {line}", status=1).stderr


def test_a_dry_run_predicts_and_writes_nothing(small, tmp_path):
    (planned,) = json.loads(cli("data build --size 12 --out o --dry-run --json", small).stdout)
    assert not (tmp_path / "o").exists()
    built = build(small, size=12)[0].description
    assert planned["rows"] == built.rows == 300 and planned["bytes"] == pytest.approx(built.bytes, rel=0.05)


def test_a_build_that_cannot_fit_says_so_first(small, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "free_bytes", lambda url: 1000)
    with pytest.raises(UserError, match=r"needs 6\d\d.\d kB, but .* has 1.0 kB free"):
        build(small, size=12, out="o")
    assert tree("o") == {}


def test_a_newer_format_is_refused(out, tmp_path):
    text = (out / "manifests/crops-12.json").read_text().replace('"format_version": 1', '"format_version": 2')
    with pytest.raises(UserError, match="Upgrade"):
        CropLoader(write(tmp_path / "manifests/crops-12.json", text))


def test_building_never_imports_torch_and_help_imports_no_numpy(small):
    code = f"import sys, mtcnn_data; mtcnn_data.build({str(small)!r}, size=12); print(sorted(sys.modules))"
    assert "'torch'" not in run(sys.executable, "-c", code)
    assert "'numpy'" not in run(
        sys.executable, "-c", "import sys, mtcnn_data.cli, mtcnn_models.cli; print(list(sys.modules))"
    )
