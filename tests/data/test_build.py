"""The build's guarantees: the same bytes, resuming, refusing and publishing."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest
from support import BIN, cli, flip_byte, own_dataset, photo, rows_of, run, tree, wait_for, write

from mtcnn_data import CropLoader, UserError, build, build_faces
from mtcnn_data.building.lock import locked
from mtcnn_data.io import storage
from mtcnn_data.sources import scratch, source
from mtcnn_data.store.dataset import Paths

MANY = ["--size", 12, "--negatives", 900]


@pytest.fixture
def small(tmp_path):
    return own_dataset(tmp_path / "set", [[f"{index}.jpg", 60, 40, 130, 120] for index in range(30)])


@pytest.fixture(scope="module")
def unbroken(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    cli("data build --workers 1", demo, *MANY, "--out", folder)
    return tree(folder)


def test_bytes_depend_on_neither_workers_nor_other_sizes_nor_place(demo, out, tmp_path):
    build(shutil.copytree(demo, tmp_path / "moved"), size=[48, 12], out="other", workers=16, negatives=80)
    assert {k: v for k, v in tree("other").items() if "crops-12" in k} == {
        k: v for k, v in tree(out).items() if "crops-12" in k
    }


def test_bytes_do_not_depend_on_what_the_parent_holds_at_once(demo, out, monkeypatch):
    monkeypatch.setattr(source, "_BATCH", 7)
    monkeypatch.setattr(scratch, "_CACHE_KB", 1)
    build(demo, size=12, workers=1, negatives=80)
    assert tree(".") == {name: digest for name, digest in tree(out).items() if "crops-12" in name}


def test_a_full_temporary_folder_is_named(demo, monkeypatch):
    monkeypatch.setattr(scratch, "_CACHE_KB", "1; PRAGMA max_page_count = 5")
    assert "disk is full. Set TMPDIR" in cli("data build --size 12", demo, status=1).stderr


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


@pytest.mark.parametrize("victim", ["parent", "worker", "interrupt"])
def test_a_killed_build_leaves_no_orphan_and_resumes(demo, unbroken, tmp_path, victim):
    command = list(map(str, [BIN / "mtcnn-data", "build", demo, *MANY, "--workers", 2]))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job hands down its SIG_IGN
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    signal.signal(signal.SIGINT, before)
    wait_for(lambda: any(tmp_path.glob(".staging/*/*/receipts/*")))
    children = psutil.Process(process.pid).children()
    workers = [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]
    if victim == "interrupt":
        os.killpg(process.pid, signal.SIGINT)
    else:
        (workers[0] if victim == "worker" and workers else process).kill()
    errors = process.communicate()[1]
    assert process.returncode != 0 and "Traceback" not in errors
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 20)
    assert not (tmp_path / "manifests").exists()
    cli("data build --workers 1", demo, *MANY)
    assert tree(tmp_path) == unbroken


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_failure_at_any_write_is_finished_by_a_rerun(small, tmp_path, monkeypatch, overwrite):
    build(small, size=12, out="wanted", workers=1)
    build(small, size=12, out="old", workers=1, seed=5)
    for failing in itertools.count():
        out, calls = tmp_path / f"out{failing}", itertools.count()
        if overwrite:
            shutil.copytree("old", out)

        def full(real, failing=failing, calls=calls):
            def call(*arguments):
                if next(calls) == failing:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real(*arguments)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", full(os.replace))
            patch.setattr(storage, "remove_tree", full(storage.remove_tree))
            try:
                build(small, size=12, out=out, workers=1, overwrite=overwrite)
                break
            except OSError:
                pass
        published = {name: digest for name, digest in tree(out).items() if not name.startswith(".")}
        if "manifests/crops-12.json" in published:
            assert published in (tree("wanted"), tree("old"))
        build(small, size=12, out=out, workers=1, overwrite=overwrite)
        assert tree(out) == tree("wanted")
    assert failing > 8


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


def test_only_our_own_files_are_ever_deleted(small, tmp_path):
    notes = write(tmp_path / "shards/crops-12/notes.txt", "mine")
    with pytest.raises(UserError, match="no finished build"):
        build(small, size=12, overwrite=True)
    notes.unlink()
    build(small, size=12, negatives=900, workers=1)
    write(notes, "mine")
    (built,) = build(small, size=12, overwrite=True)
    assert {path.name for path in notes.parent.iterdir()} == {
        "notes.txt",
        *(f"{s.name}.tar" for s in built.description.shards),
    }


def test_a_second_build_on_one_output_is_refused(small, tmp_path):
    with locked(Paths(str(tmp_path), "crops-12")), pytest.raises(UserError, match="Another build"):
        build(small, size=12)


def test_only_damaged_shards_are_rebuilt(demo, out, tmp_path):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    shards = sorted((tmp_path / "shards/crops-12").iterdir())
    flip_byte(shards[1], 5000)
    shards[0].unlink()
    untouched = shards[2].stat().st_mtime_ns
    found = json.loads(cli("data verify manifests/crops-12 --json", status=1).stdout)
    assert sorted(found["damaged"]) == [str(shards[0]), str(shards[1])]
    assert build(demo, size=12, negatives=80, workers=1)[0].status == "mended"
    assert tree(tmp_path) == tree(out) and shards[2].stat().st_mtime_ns == untouched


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


def test_a_flag_beats_the_recipe_which_beats_the_default(small, tmp_path):
    text = "[Build]\r\nSize = 12\r\nnegatives = 1\r\npositives = 1\r\n[Build.Roles]\r\nlabels = 'complete'"
    (built,) = json.loads(
        cli("data build --json --positives 3 --recipe", write(tmp_path / "r.toml", text, "utf-16"), small).stdout
    )
    assert [built["recipe"][key] for key in ("negatives", "positives", "parts")] == [1, 3, 2]
    assert built["sources"][0]["role"] == "complete"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size = 12\n\nnegativs = 3", "r.toml, line 3: unknown key `negativs`. Did you mean `negatives`?"),
        ("size = 12\n[biuld]", "line 2: unknown key `biuld`"),
        ("size = 100000", "line 1: `size` cannot be"),
        ("size = 12\nparts = -1", "line 2: `parts` cannot be -1"),
        ("size = 12\nname = '../x'", "line 2: `name` cannot be"),
        ("size = 12\npart_iou = 0.9", "thresholds must rise"),
        ("size = 512\nnegatives = 1000", "Lower the counts"),
        ("size = 12\nroles = {celeba = 'partial'}", "the sources are: labels"),
        ("size = twelve", "line 1"),
        ("", "--size 12"),
    ],
)
def test_a_bad_recipe_gives_one_message(small, tmp_path, text, message):
    assert message in cli("data build --recipe", write(tmp_path / "r.toml", text), small, status=1).stderr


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


def test_faces_keep_people_and_pairs_whole(demo, faces, out):
    rows, pairs = pd.read_parquet(faces), pd.read_parquet(f"{faces}.pairs.parquet")
    assert rows.groupby(["source", "identity"])["split"].nunique().max() == 1
    assert rows.groupby("source")["aligned"].all().to_dict() == {"celeba": True, "lfw": False}
    people = rows.set_index("key")["identity"]
    assert (
        len(pairs) == 20 and ((people[pairs["a"]].to_numpy() == people[pairs["b"]].to_numpy()) == pairs["same"]).all()
    )
    build_faces(demo, size=32, out="again", workers=2)
    assert tree("again") == {name: digest for name, digest in tree(out).items() if "faces-32" in name}


def test_a_person_in_two_splits_goes_to_the_last_and_wild_labels_are_ignored(tmp_path):
    rows = ["Al,train,1e300", "Al,test,90", "7,train,90", "7,val,90", ",train,90", ",test,90"]
    for at in range(len(rows)):
        photo(tmp_path / f"{at}.jpg")
    text = "".join(f"{at}.jpg,10,10,90,{row}\n" for at, row in enumerate(rows))
    built = build_faces(write(tmp_path / "mine.csv", f"image,x1,y1,x2,identity,split,y2\n{text}"), size=16)
    assert rows_of(built).sort_values("image")["split"].tolist() == ["test", "test", "val", "val", "train", "test"]


def test_real_contest_bars_are_trimmed(real):
    from mtcnn_data.images.align import trim
    from mtcnn_data.images.picture import LazyImage

    for index in range(20):
        a, b = (trim(LazyImage((real / f"contest/data/{index}/{name}.jpg").read_bytes())) for name in "ab")
        assert 0.5 < a.width / a.height < 0.95 and 0.5 < b.width / b.height < 0.95
    rows = rows_of(build_faces(real / "contest", size=32))
    assert rows.groupby(rows["image"].str.rpartition("/")[0])["split"].nunique().max() == 1
