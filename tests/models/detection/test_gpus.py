"""Two GPUs, simulated: torch is told that they exist, and the `meta` device stands in for their memory."""

import multiprocessing
import pickle

import joblib
import pytest
import torch

from mtcnn_data.building.options import Options
from mtcnn_models import PNet
from mtcnn_models.detection import stages
from mtcnn_models.detection.classic import ClassicStages
from mtcnn_models.detection.gpus import limit_workers, worker_device


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)


@pytest.mark.parametrize(
    ("device", "asked", "given"), [(None, None, 4), ("cuda", 16, 4), ("cuda", 3, 3), ("cuda:1", 16, 2), ("cpu", 16, 16)]
)
def test_workers_are_limited_by_the_gpus(device, asked, given):
    assert limit_workers(Options(workers=asked), device).workers == given


def test_without_a_gpu_every_core_works(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert limit_workers(Options(), None) == Options()


def test_workers_take_the_gpus_in_turn(monkeypatch):
    def device_of(name, device):
        monkeypatch.setattr(multiprocessing.current_process(), "name", name)
        return worker_device(device)

    assert [device_of(f"LokyProcess-{number}", None) for number in (9, 10, 11)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [device_of("LokyProcess-1", device) for device in ("cuda:1", "cpu")] == ["cuda:1", "cpu"]
    assert device_of("MainProcess", "cuda") == "cuda"


def test_used_nets_travel_from_the_cpu_and_open_the_workers_own_gpu(monkeypatch):
    opened = []
    monkeypatch.setattr(stages, "pick_device", lambda name: opened.append(name) or torch.device("meta"))
    used = ClassicStages([PNet()], [], 0.709, "cuda")
    assert used.running_nets[0].heads.weight.is_meta
    monkeypatch.setattr(multiprocessing.current_process(), "name", "LokyProcess-2")
    sent = pickle.loads(pickle.dumps(used))
    assert sent.nets[0].heads.weight.is_cpu and opened == ["cuda"]
    assert sent.running_nets[0].heads.weight.is_meta and opened == ["cuda", "cuda:1"]
