import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
import torch
from support import ROOT, free_port, wait_for
from torch.utils.data import DataLoader

from mtcnn_data import CropLoader, build

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="gloo on loopback, and fork"),
    pytest.mark.xdist_group("two ranks"),
]


@pytest.fixture
def _many_windows():
    """Keeps the usual windows, which are the ones that the ranks' processes have."""


@pytest.fixture(scope="module")
def manifest(demo, tmp_path_factory):
    (built,) = build(demo / "celeba", size=12, out=tmp_path_factory.mktemp("few"), workers=1, negatives=2)
    return built.manifest


@pytest.fixture(scope="module")
def ranks(manifest, tmp_path_factory):
    """What each of two real ranks has seen. They start once for all the tests, since their imports are slow."""
    folder = tmp_path_factory.mktemp("ranks")
    command = [sys.executable, ROOT / "tests/data/loaders/two_ranks.py", manifest]
    command += [str(free_port()) for _ in range(15)]
    world = os.environ | {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    with open(folder / "log", "w") as log:
        started = [
            subprocess.Popen(
                command, cwd=folder, env=world | {"RANK": rank, "LOCAL_RANK": rank}, stdout=log, stderr=log
            )
            for rank in "01"
        ]
    try:
        wait_for(lambda: any(each.poll() for each in started) or all(each.poll() == 0 for each in started), 400)
    finally:
        for each in started:
            each.kill()
    assert [each.wait() for each in started] == [0, 0], (folder / "log").read_text()
    return [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(2)]


def pixel_sums(manifest, rank, epochs):
    loader = CropLoader(manifest, 256, rank=rank, world_size=2)
    assert len(loader) > 1
    return [int(batch.images.sum()) for _ in range(epochs) for batch in loader]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("trainer", ["ddp", "lightning", "accelerate"])
def test_each_rank_trains_on_its_share_and_goes_on_after_a_restart(manifest, ranks, trainer, workers):
    assert [seen[f"{trainer} {workers}"] for seen in ranks] == [pixel_sums(manifest, rank, 3) for rank in range(2)]


def test_lightning_validates_and_resumes_within_an_epoch(manifest, ranks):
    assert [seen["within an epoch"] for seen in ranks] == [pixel_sums(manifest, rank, 2) for rank in range(2)]


def test_the_ddp_example_leaves_no_thread_to_abort_the_exit(ranks):
    assert not any("gloo" in name for seen in ranks for name in seen["threads"])


def test_spawned_workers_know_their_rank(manifest, ranks):
    assert [seen["spawned"]["sums"] for seen in ranks] == [pixel_sums(manifest, rank, 1) for rank in range(2)]
    first, second = (set(seen["spawned"]["shards"]) for seen in ranks)
    assert first and second and not first & second


def test_accelerate_may_not_split_the_rows_again(ranks):
    errors = [error for seen in ranks for error in seen["prepared"]]
    assert len(errors) == 6 and all("out of accelerator.prepare()" in error for error in errors)


def test_workers_end_when_their_trainer_is_killed(crops):
    context = torch.multiprocessing.get_context("fork")
    pipe_is_full = context.Event()

    def train():
        batches = iter(DataLoader(CropLoader(crops, 256), None, num_workers=2, multiprocessing_context="fork"))
        next(batches), next(batches)
        pipe_is_full.set()
        signal.pause()

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    trainer = context.Process(target=train)
    trainer.start()
    pipe_is_full.wait(60)
    workers = psutil.Process(trainer.pid).children()
    trainer.kill()
    try:
        assert len(workers) == 2
        wait_for(lambda: all(map(has_ended, workers)), 30)
    finally:
        for worker in workers:
            if not has_ended(worker):
                worker.kill()
        trainer.join()
