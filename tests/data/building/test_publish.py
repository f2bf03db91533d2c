import errno
import itertools
import json
import os
import shutil
import signal
import subprocess

import psutil
import pytest
from support import BIN, cli, flip_byte, own_dataset, tree, wait_for, write

from mtcnn_data import UserError, build
from mtcnn_data.building.lock import locked
from mtcnn_data.io import storage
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
