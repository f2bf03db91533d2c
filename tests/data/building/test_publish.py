import errno
import itertools
import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import msgspec
import numpy as np
import pytest
from support import cli, flip_byte, own_dataset, tree, write

from mtcnn_data import UserError, build, build_faces
from mtcnn_data.building.lock import locked
from mtcnn_data.building.stage import Stage, differences, staged
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.store.dataset import Description, Paths

OLD = {"size": 12, "workers": 1, "val_share": 0.5, "seed": 5}  # it has a val shard, which the new one lacks
NEW = {"size": 12, "workers": 1, "val_share": 0}
NOTES = ("shards/crops-12/notes.txt", "manifests/crops-12/mine/notes.txt")


class Killed(BaseException):
    pass


@pytest.fixture
def small(tmp_path):
    return own_dataset(tmp_path / "set", [[f"{index}.jpg", 60, 40, 130, 120] for index in range(6)])


def published(out):
    """The files outside .staging, also behind links."""
    folders = (Path(out, name) for name in ("shards", "manifests"))
    return {f"{folder.name}/{name}": digest for folder in folders for name, digest in tree(folder.resolve()).items()}


def visible(out):
    return {name: digest for name, digest in published(out).items() if "/." not in name}


@contextmanager
def killed_at(step):
    """Ends the block at its nth move or deletion, and at every one after that."""
    steps = itertools.count()

    def mortal(real):
        def call(*arguments):
            if next(steps) >= step:
                raise Killed
            return real(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", mortal(os.replace))
        for name in ("remove", "remove_tree"):
            patch.setattr(storage, name, mortal(getattr(storage, name)))
        yield


@pytest.fixture
def other_disk(monkeypatch):
    """Folders named other-disk behave as if they were on one."""
    replace = os.replace

    def same_disk(first, second):
        return len({"other-disk" in os.path.realpath(path) for path in (first, second)}) == 1

    def replace_within_a_disk(source, target):
        if not same_disk(os.path.dirname(source), os.path.dirname(target)):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_within_a_disk)
    monkeypatch.setattr(storage, "on_same_disk", same_disk)


def link_to_other_disk(out, name):
    moved = Path(shutil.move(out / name, f"{out}-other-disk"))
    (out / name).symlink_to(moved.absolute())


@pytest.mark.parametrize("case", ["first", "overwrite", "notes", "shards", "manifests/crops-12", "staging deleted"])
def test_a_kill_at_any_step_loses_nothing_and_a_rerun_finishes(small, tmp_path, other_disk, case):
    notes = NOTES if case in ("notes", "shards", "staging deleted") else ()
    for name, settings in ("wanted", NEW), ("old", OLD):
        build(small, out=name, **settings)
        for path in notes:
            write(tmp_path / name / path, "mine")
    for step in itertools.count():
        out = tmp_path / f"out{step}"
        if case != "first":
            shutil.copytree("old", out)
        if (out / case).exists():
            link_to_other_disk(out, case)
        try:
            with killed_at(step):
                build(small, out=out, overwrite=case != "first", **NEW)
            break
        except Killed:
            pass
        assert all((out / path).read_text() == "mine" for path in notes)
        if (out / "manifests/crops-12.json").exists() and "/" not in case:
            assert visible(out) in (visible("wanted"), visible("old"))
        if case == "staging deleted":
            shutil.rmtree(out / ".staging")
        build(small, out=out, overwrite=case != "first", **NEW)
        assert_same_files(out, "wanted")
    assert step > 8
    assert_same_files(out, "wanted")


def assert_same_files(out, wanted):
    assert not Path(out, ".staging/crops-12").exists()
    assert published(out).items() <= published(wanted).items()
    for folder in ("shards/crops-12", "manifests/crops-12"):
        assert tree(Path(out, folder).resolve()) == tree(Path(wanted, folder))
    assert Path(out, "manifests/crops-12.json").read_bytes() == Path(wanted, "manifests/crops-12.json").read_bytes()


def test_the_old_dataset_stays_whole_if_the_other_disk_fills_up(small, tmp_path, other_disk, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    build(small, out="out", **OLD)
    before = published("out")
    link_to_other_disk(tmp_path / "out", "shards")
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(OSError, match="No space"):
        build(small, out="out", overwrite=True, **NEW)
    assert published("out") == before


def test_a_publish_that_version_1_left_half_done_is_finished(small, tmp_path):
    """It was killed with the old folder of shards, and the user's notes in it, set aside under .staging."""
    build(small, out="out", **OLD)
    (new,) = build(small, out="new", **NEW)
    shutil.copytree("new", "wanted")
    for out in ("out", "wanted"):
        write(tmp_path / out / NOTES[0], "mine")
    paths = Paths(f"{tmp_path}/out", "crops-12")
    work = staged(paths, new.description)
    shutil.move("new", work.root)
    os.rename(work.description, f"{paths.staging}/ready.json")
    os.rename(paths.description, f"{paths.staging}/old.json")
    os.rename(paths.shards, f"{work.shards}.old")
    assert build(small, out="out", **NEW)[0].status == "built"
    assert_same_files("out", "wanted")


def test_a_folder_of_someone_elses_files_is_refused(small, tmp_path):
    write(tmp_path / NOTES[0], "mine")
    with pytest.raises(UserError, match="no finished build"):
        build(small, overwrite=True, **NEW)


def test_a_users_file_with_the_name_of_a_new_shard_is_not_written_over(small, tmp_path):
    build(small, **NEW)
    mine = write(tmp_path / "shards/crops-12/val-000000.tar", "mine")
    before = published(tmp_path)
    with pytest.raises(UserError, match=r"val-000000\.tar was not written by a build"):
        build(small, overwrite=True, **OLD)
    assert published(tmp_path) == before and mine.read_text() == "mine"


def test_only_the_digests_that_the_old_description_has_are_compared():
    def described(**digests):
        fields = {"content": "crops", "size": 12, "recipe": {}, "versions": {}}
        return msgspec.convert(fields | {"sources": [{"name": "set", "digests": digests}]}, Description)

    new = described(labels="a", content="b")
    assert differences(described(labels="a"), new) == []
    (difference,) = differences(described(labels="x"), new)
    assert difference == "the labels of set have changed, or this release reads or splits them more carefully"
    assert differences(described(labels="a", content="x"), new) == ["the contents of the photos of set have changed"]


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
    assert published(tmp_path) == published(out) and shards[2].stat().st_mtime_ns == untouched


def test_a_repair_that_comes_out_differently_is_refused(small, tmp_path, monkeypatch):
    build(small, **NEW)
    (tmp_path / "shards/crops-12/train-000000.tar").unlink()
    before, cut = published(tmp_path), LazyImage.cut
    monkeypatch.setattr(LazyImage, "cut", lambda _, *more: cut(LazyImage(np.zeros((160, 200), np.uint8)), *more))
    with pytest.raises(UserError, match="comes out differently"):
        build(small, **NEW)
    assert published(tmp_path) == before


def test_a_staged_shard_that_a_power_failure_has_cut_is_made_again(small, tmp_path, monkeypatch):
    build(small, out="wanted", **NEW)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Stage, "publish", Mock(side_effect=Killed))
        build(small, out="out", **NEW)
    os.truncate(next(tmp_path.glob("out/.staging/crops-12/*/shards/*/*.tar")), 1000)
    build(small, out="out", **NEW)
    assert_same_files("out", "wanted")


def test_pairs_go_with_the_dataset_that_listed_them(demo, tmp_path):
    pairs = tmp_path / "manifests/faces-16.pairs.parquet"
    build_faces(demo / "lfw", size=16, workers=1)
    assert pairs.exists()
    build_faces(demo / "celeba", size=16, workers=1, overwrite=True)
    assert not pairs.exists()
