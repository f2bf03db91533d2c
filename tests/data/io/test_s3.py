"""Storage, leases and publishing on moto's S3, on 127.0.0.1."""

import json
import os
import time

import pytest
import servers
import torch
from support import cli, own_dataset, tree
from torch.utils.data import DataLoader

from mtcnn_data import CropLoader, UserError, as_webdataset, build
from mtcnn_data.building import lock
from mtcnn_data.building.lock import locked
from mtcnn_data.building.workers import run_tasks
from mtcnn_data.io import remote, storage
from mtcnn_data.store.dataset import Paths

pytestmark = pytest.mark.xdist_group("s3")
NO_SUCH_PROCESS = 2**22 + 1  # above Linux's highest


@pytest.fixture(scope="module")
def s3():
    with servers.s3_bucket() as filesystem:
        yield filesystem


@pytest.fixture
def small(tmp_path):
    return own_dataset(tmp_path / "set", [[f"{index}.jpg", 60, 40, 130, 120] for index in range(4)])


def test_a_dataset_reads_as_the_local_one(s3, out, crops):
    s3.put(f"{out}/", "bucket/stored/", recursive=True)
    url = "s3://bucket/stored/manifests/crops-12"
    there = DataLoader(CropLoader(url), None, num_workers=2)
    assert all(torch.equal(a.images, b.images) for a, b in zip(CropLoader(crops), there, strict=True))
    assert "is whole" in cli(f"data verify {url}").stdout
    assert sum(1 for _ in as_webdataset(url, "val")) == CropLoader(crops, split="val").items


@pytest.mark.parametrize("name", ["run[1]", "ru?1", "r*", "run1::x", "run1#x", "run%31", "a b+c"])
def test_a_path_is_never_a_pattern(s3, name):
    storage.write("s3://bucket/names/run1/deep/file", b"neighbour")
    folder = storage.normal(f"s3://bucket/names/{name}")
    storage.write(f"{folder}/first", b"ours")
    storage.move(f"{folder}/first", f"{folder}/deep/file")
    assert storage.listing(folder) == {"deep": storage.FOLDER}
    assert s3.cat_file(f"bucket/names/{name}/deep/file") == storage.read(f"{folder}/deep/file") == b"ours"
    storage.remove_tree(folder)
    assert s3.find("bucket/names") == ["bucket/names/run1/deep/file"]


def test_a_version_or_keys_in_a_url_are_refused(s3):
    s3.pipe_file("bucket/precious", b"mine")
    with pytest.raises(UserError, match="cannot hold"):
        storage.remove("s3://bucket/precious?versionId=1/.staging/lock")
    assert s3.cat_file("bucket/precious") == b"mine"
    error = cli("data inspect s3://KEY:hun/ter2@bucket/manifests/x", status=1).stderr
    assert "AWS_ACCESS_KEY_ID" in error and "ter2" not in error


def test_a_long_listing_has_stamps_that_follow_the_content(s3):
    s3.pipe({f"bucket/many/{index}": b"same" for index in range(60)})
    before = set(storage.scan("s3://bucket/many"))
    s3.pipe_file("bucket/many/7", b"diff")
    assert len(before) == 60 and [entry.name for entry in set(storage.scan("s3://bucket/many")) - before] == ["7"]


def test_overwriting_replaces_our_objects_alone(s3, small):
    build(small, size=12, out="s3://bucket/over", workers=1, val_share=0.5)
    s3.pipe_file("bucket/over/shards/crops-12/notes.txt", b"mine")
    for out in ("s3://bucket/over", "wanted"):
        build(small, size=12, out=out, workers=1, val_share=0, overwrite=True)
    s3.get("bucket/over/", "copy/", recursive=True)
    copy = tree("copy")
    assert copy.pop("shards/crops-12/notes.txt")
    assert copy == {name: digest for name, digest in tree("wanted").items() if not name.startswith(".staging")}


@pytest.fixture
def lease(s3, request, monkeypatch):
    """A dataset's paths and the URL of its lease, with no waiting for another holder."""
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.05)
    paths = Paths(f"s3://bucket/{request.node.name}", "crops-12")
    return paths, f"{paths.staging}.lock"


def test_a_live_lease_holds_and_a_dead_one_is_taken(s3, lease):
    paths, url = lease
    with locked(paths):
        note = json.loads(s3.cat_file(url))
        with pytest.raises(UserError, match="Another build is writing"), locked(paths):
            pass
    assert storage.size(url) is None
    s3.pipe_file(url, json.dumps(note | {"pid": NO_SUCH_PROCESS}).encode())
    with locked(paths):
        assert json.loads(s3.cat_file(url))["pid"] == os.getpid()


def test_of_two_builds_that_find_a_stale_lease_one_gets_it(s3, lease, monkeypatch):
    paths, url = lease
    s3.pipe_file(url, b"stale")
    monkeypatch.setattr(lock.Lease, "_is_abandoned", lambda *_: s3.pipe_file(url, b"the quicker build's") or True)
    with pytest.raises(UserError, match="Another build is writing"), locked(paths):
        pass
    assert s3.cat_file(url) == b"the quicker build's"


def test_a_holder_that_has_lost_its_lease_stops(s3, lease):
    paths, url = lease
    with locked(paths):
        s3.pipe_file(url, b"another build's")
        with pytest.raises(UserError, match="taken over"):
            list(run_tasks(time.sleep, [(0.05,)] * 200, 200, 1))
    assert s3.cat_file(url) == b"another build's"


def test_a_build_that_has_lost_its_lease_publishes_nothing(s3, small, monkeypatch):
    write = storage.write

    def write_and_be_taken_over(url, *more):
        write(url, *more)
        if url.endswith("skipped.parquet"):
            s3.pipe_file("bucket/lost/.staging/crops-12.lock", b"another build's")

    monkeypatch.setattr(storage, "write", write_and_be_taken_over)
    with pytest.raises(UserError, match="taken over"):
        build(small, size=12, out="s3://bucket/lost", workers=1)
    assert storage.listing("s3://bucket/lost").keys() == {".staging"}


def test_a_write_whose_answer_was_lost_counts_as_done(s3):
    s3.pipe_file("bucket/answer", b"our first try")
    assert remote.write_if_unchanged("s3://bucket/answer", b"our first try", None)
    assert not remote.write_if_unchanged("s3://bucket/answer", b"another", None)
