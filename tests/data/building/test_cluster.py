"""A real Dask cluster and moto's S3, on 127.0.0.1."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import servers
from distributed import Client
from support import tree, wait_for

from mtcnn_data import UserError, build, build_faces
from mtcnn_data.building import cluster as dask_backend
from mtcnn_data.building.workers import run_tasks
from mtcnn_models import align, mine

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def s3():
    with servers.s3_bucket() as filesystem:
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
