"""A real Dask cluster, moto's S3 and a plain HTTP server, all on 127.0.0.1."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
import servers
import torch
from distributed import Client
from support import cli, free_port, tree, wait_for
from torch.utils.data import DataLoader

from mtcnn_data import CropLoader, FaceLoader, UserError, as_webdataset, build, build_faces
from mtcnn_data.building import cluster as dask_backend
from mtcnn_data.building.lock import locked
from mtcnn_data.building.workers import run_tasks
from mtcnn_data.io import remote, storage
from mtcnn_data.store import reader
from mtcnn_data.store.dataset import Paths
from mtcnn_models import align, mine

pytestmark = pytest.mark.xdist_group("scale")


@pytest.fixture(scope="module")
def s3(demo, out):
    with servers.moto() as port, pytest.MonkeyPatch.context() as patch:
        for name, value in servers.s3_environment(port).items():
            patch.setenv(name, value)
        filesystem = fsspec.filesystem("s3", use_listings_cache=False)
        filesystem.mkdir("bucket")
        filesystem.put(f"{out}/", "bucket/stored/", recursive=True)
        yield filesystem


@pytest.fixture(scope="module")
def cluster(s3):
    failures = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    with (
        servers.scheduler(**failures) as address,
        servers.workers(address),
        Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=90)
        yield address


def only(files, name):
    return {path: digest for path, digest in files.items() if name in path}


def test_a_cluster_builds_the_same_bytes_from_and_to_s3(s3, cluster, demo, out):
    s3.put(f"{demo}/", "bucket/data/", recursive=True)
    build("s3://bucket/data", size=12, negatives=80, out="s3://bucket/built", scheduler=cluster)
    build_faces(demo, size=32, out="s3://bucket/built", scheduler=cluster)
    s3.get("bucket/built/", "copy/", recursive=True)
    assert tree("copy") == only(tree(out), "crops-12") | only(tree(out), "faces-32")
    assert b"dummy" not in s3.cat_file("bucket/built/manifests/crops-12.json")
    assert build(demo, size=12, negatives=80, out="s3://bucket/built")[0].status == "unchanged"
    (smaller,) = build(demo, size=12, out="s3://bucket/built", overwrite=True, workers=1)
    assert len(s3.ls("bucket/built/shards/crops-12")) == len(smaller.description.shards)


def test_mining_and_aligning_run_on_a_cluster(cluster, real):
    assert mine(real / "celeba", size=24, scheduler=cluster)[0].description.rows > 500
    assert align(real / "casia", size=32, scheduler=cluster)[0].description.rows == 274


def test_a_lost_worker_costs_only_its_task(cluster, tmp_path):
    def task(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number

    assert sorted(run_tasks(task, [(n,) for n in range(8)], 8, None, cluster)) == list(range(8))


def test_a_task_that_keeps_killing_workers_ends_the_build(cluster):
    with pytest.raises(UserError, match="killed 2 workers"):
        list(run_tasks(lambda: os._exit(1), [()], 1, None, cluster))


def test_workers_that_differ_are_named_first(cluster, monkeypatch):
    with pytest.raises(UserError, match=r"tcp://127.0.0.1:\d+ cannot see /no/such.jpg"):
        list(run_tasks(int, [()], 1, None, cluster, needs=["/no/such.jpg"]))
    monkeypatch.setattr("mtcnn_data.building.versions.__version__", "9.9")
    with pytest.raises(UserError, match=r"has mtcnn-data [\d.]+, not 9.9"):
        list(run_tasks(int, [()], 1, None, cluster))


def test_a_cluster_that_loses_every_worker_does_not_hang(monkeypatch, tmp_path):
    def task():
        (tmp_path / "begun").touch()
        threading.Event().wait(60)

    with servers.scheduler() as address, ThreadPoolExecutor() as pool:
        with servers.workers(address, 1):
            result = pool.submit(list, run_tasks(task, [()], 1, None, address))
            wait_for((tmp_path / "begun").exists)
            monkeypatch.setattr(dask_backend, "NO_WORKER_SECONDS", 1)
        with pytest.raises(UserError, match="no workers left"):
            result.result(60)


def test_a_live_lease_holds_and_a_dead_one_is_taken(s3):
    paths = Paths("s3://bucket/leased", "crops-12")
    with locked(paths):
        note = json.loads(s3.cat_file(f"{paths.staging}.lock"))
        with pytest.raises(UserError, match="Another build"), locked(paths):
            pass
    (dead := subprocess.Popen([sys.executable, "-c", ""])).wait()
    s3.pipe_file(f"{paths.staging}.lock", json.dumps(note | {"pid": dead.pid}).encode())
    with locked(paths):
        assert json.loads(s3.cat_file(f"{paths.staging}.lock"))["pid"] == os.getpid()


@pytest.fixture(scope="module")
def http(out):
    with servers.started(
        sys.executable, "-m", "http.server", port := free_port(), "-b", "127.0.0.1", "-d", out, port=port
    ):
        yield f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_remote_datasets_read_as_local_ones(s3, http, crops, faces, protocol):
    root = {"s3": "s3://bucket/stored", "http": http}[protocol]
    remote = DataLoader(CropLoader(f"{root}/manifests/crops-12"), None, num_workers=2)
    for here, there in (CropLoader(crops), remote), (FaceLoader(faces), FaceLoader(f"{root}/manifests/faces-32")):
        assert all(torch.equal(a.images, b.images) for a, b in zip(here, there, strict=True))
    assert "is whole" in cli(f"data verify {root}/manifests/crops-12").stdout
    assert sum(1 for _ in as_webdataset(f"{root}/manifests/crops-12", "val")) == CropLoader(crops, split="val").items


@pytest.fixture
def fetched(monkeypatch):
    """The length of every piece of a shard that is requested."""
    lengths, read = [], storage.read
    monkeypatch.setattr(reader, "EXTENT_BYTES", 1 << 19)
    monkeypatch.setattr(
        storage, "read", lambda url, *span: lengths.extend(span and [span[1] - span[0]]) or read(url, *span)
    )
    return lengths


def test_ranks_fetch_each_byte_about_once_within_the_cache_limit(s3, fetched, tmp_path):
    for rank in range(2):
        loader = CropLoader(
            "s3://bucket/stored/manifests/crops-12", rank=rank, world_size=2, cache=f"c{rank}", cache_bytes=3 << 20
        )
        list(loader)
        assert 0 < sum(path.stat().st_size for path in tmp_path.glob(f"c{rank}/*.extent")) <= 3 << 20
    assert 1 <= sum(fetched) / (loader.items * 2048) < 1.1


def test_a_cache_is_reused_and_heals(s3, fetched, tmp_path):
    def epoch():
        fetched.clear()
        return sum(
            len(batch.rows) for batch in CropLoader("s3://bucket/stored/manifests/crops-12", split="val", cache="c")
        )

    rows = epoch()
    assert epoch() == rows and not fetched
    next(tmp_path.glob("c/*.extent")).write_bytes(b"spoilt")
    assert epoch() == rows and len(fetched) == 1


def test_passing_faults_are_retried_and_secrets_stay_out_of_errors(s3, monkeypatch):
    faults = [ConnectionError("reset"), TimeoutError()]

    def flaky(filesystem, path):
        if faults:
            raise faults.pop()
        return filesystem.cat_file(path)

    assert remote.call("s3://bucket/stored/manifests/crops-12.json", flaky).startswith(b"{")
    monkeypatch.setattr(remote, "ATTEMPTS", 1)
    error = cli(f"data inspect http://me:hunter2@127.0.0.1:{free_port()}/manifests/x?token=hunter2", status=1).stderr
    assert "127.0.0.1" in error and "hunter2" not in error
